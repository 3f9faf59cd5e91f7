package billing

import (
	"context"
	"errors"
	"time"
)

// How a caller waits for a call, and what goes on after it has stopped waiting.

// A retry that ends at the deadline knows why it failed, so the caller waits this much longer for it.
const answerGrace = 5 * time.Millisecond

// enter counts work that Close waits for, and reports whether the client is still open. Either way, call leave.
func (c *Client) enter() bool {
	c.working.Add(1)
	return !c.closed.Load()
}

func (c *Client) leave() { c.working.Add(-1) }

type outcome struct {
	result answer
	err    error
}

// detach runs work that outlives its caller.
func (c *Client) detach(work func() (answer, error)) <-chan outcome {
	done := make(chan outcome, 1)
	c.enter()
	go func() {
		defer c.leave()
		result, err := work()
		done <- outcome{result, err}
	}()
	return done
}

// finish waits for a call's first attempt, and retries it for as long as patience allows.
func (c *Client) finish(call ticket, verb *verb, request []byte, patience time.Duration) (answer, error) {
	result, err := c.merger.wait(call)
	if !errors.Is(err, ErrUnavailable) {
		return result, err
	}
	ctx, cancel := context.WithDeadline(c.alive, call.started.Add(patience))
	defer cancel()
	err = c.conn.retry(ctx, err, func() (err error) {
		result, err = c.merger.attempt(verb, request)
		return err
	})
	return result, err
}

// await gives a call's outcome, or late once the client's timeout has passed or ctx has ended. The call then goes on,
// and unclaimed gets its result.
func (c *Client) await(
	ctx context.Context, verb *verb, request []byte, patience time.Duration, late error,
	unclaimed func(*Client, answer),
) (answer, error) {
	defer c.leave()
	if !c.enter() {
		return answer{}, ErrClosed
	}
	call := c.merger.submit(verb, request)
	select {
	case <-call.done:
		if result, err := c.merger.wait(call); err == nil || !errors.Is(err, ErrUnavailable) {
			return result, err
		}
	case <-ctx.Done():
	}
	done := c.detach(func() (answer, error) { return c.finish(call, verb, request, patience) })
	select {
	case finished := <-done:
		return finished.result, finished.err
	case <-time.After(time.Until(call.started.Add(c.timeout + answerGrace))):
	case <-ctx.Done():
		late = ctx.Err()
	}
	if unclaimed != nil {
		c.detach(func() (answer, error) {
			if finished := <-done; finished.err == nil {
				unclaimed(c, finished.result)
			}
			return answer{}, nil
		})
	}
	return answer{}, late
}

// book sends a Commit, with its Reserve, or a Charge. It also returns the parcel, if it came to that.
func (c *Client) book(verb *verb, request, reserve []byte, firstSent time.Time) (answer, *parcel, error) {
	defer c.leave()
	if !c.enter() {
		p := c.courier.pack(verb, request, reserve, firstSent)
		p.save()
		p.report(ErrClosed)
		return answer{}, p, ErrClosed
	}
	call := c.merger.submit(verb, request)
	result, err := c.merger.wait(call)
	if err == nil {
		return result, nil, nil
	}
	p := c.courier.pack(verb, request, reserve, firstSent)
	result, err = c.carry(p, err, call.started)
	return result, p, err
}

// carry returns once the parcel has been answered, or after the client's timeout with the parcel on disk.
func (c *Client) carry(p *parcel, failure error, started time.Time) (answer, error) {
	done := c.detach(func() (answer, error) {
		result, err := c.courier.deliver(c.alive, p, failure)
		if errors.Is(err, ErrUnavailable) {
			c.abandoned.Add(1)
			p.report(err)
		}
		return result, err
	})
	select {
	case finished := <-done:
		return finished.result, finished.err
	case <-time.After(time.Until(started.Add(c.timeout))):
		p.save()
		c.log.Warn("quotad is not answering: a charge is in the spool, and still being retried")
		return answer{}, ErrPending
	}
}
