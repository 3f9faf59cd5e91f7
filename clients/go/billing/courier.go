package billing

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"quotad/gen/quotadv1"
)

const (
	sweepEvery  = time.Second
	sweptAtOnce = 256
)

// courier gets a parcel booked once, or leaves it in the spool. It also delivers what other processes have left there.
type courier struct {
	merger      *merger
	spool       *spool
	log         *slog.Logger
	tokenDigest string
	ledgerID    atomic.Value
	own         sync.Map // The names of this client's parcels, until each is booked or refused.

	asked      bool
	passedOver map[string]bool
}

func (c *courier) ledger() string {
	id, _ := c.ledgerID.Load().(string)
	return id
}

// deliver goes on until the ledger answers or ctx ends. err is that of an attempt that was made already, or nil.
func (c *courier) deliver(ctx context.Context, p *parcel, err error) (answer, error) {
	defer c.own.Delete(p.name)
	var result answer
	attempt := func() (err error) {
		if result, err = c.merger.attempt(p.request()); errors.Is(err, ErrUnavailable) {
			p.save()
		}
		return err
	}
	if errors.Is(err, ErrUnavailable) {
		p.save()
	} else if Reason(err) == "" { // Also gRPC's own refusal of a large message: the parcel is smaller.
		err = attempt()
	}
	err = c.merger.conn.retry(ctx, err, attempt)
	if outcomeOf(err) == "released" && p.becomeCharge() {
		err = c.merger.conn.retry(ctx, attempt(), attempt)
	}
	switch {
	case err == nil:
		p.discard()
	case outcomeOf(err) == "committed":
		p.discard()
		if Reason(err) == "ALREADY_SETTLED" {
			receipt := &quotadv1.CommitResponse{Marks: []string{"already_committed"}}
			return answer{verbCommit.field, mustEncode(receipt)}, nil
		}
	case errors.Is(err, ErrUnavailable):
	case p.entry.TokenDigest == c.tokenDigest: // Another token may just see less.
		p.refuse(err)
		p.report(err)
	}
	return result, err
}

// sweep reports whether there may be more to do at once. Only one runs at a time.
func (c *courier) sweep(ctx context.Context) bool {
	var found []string
	passedOver := map[string]bool{}
	for _, name := range c.spool.names() {
		if _, isOwn := c.own.Load(name); c.passedOver[name] {
			passedOver[name] = true
		} else if !isOwn && len(found) < sweptAtOnce {
			found = append(found, name)
		}
	}
	c.passedOver = passedOver
	if (len(found) > 0 || !c.asked) && !c.learnLedger(ctx) {
		return false
	}
	var deliveries sync.WaitGroup
	unanswered := make([]bool, len(found))
	for index, name := range found {
		deliveries.Go(func() { unanswered[index] = errors.Is(c.deliverFound(ctx, name), ErrUnavailable) })
	}
	deliveries.Wait()
	for index, name := range found {
		passedOver[name] = !unanswered[index]
	}
	return len(found) == sweptAtOnce && ctx.Err() == nil
}

// learnLedger reports whether the daemon answered. If it refused, the token's digest still tells which entries are ours.
func (c *courier) learnLedger(ctx context.Context) bool {
	wire, _, err := c.merger.conn.invoke(ctx, quotadv1.QuotaService_GetLedger_FullMethodName, nil)
	reply, err := decode[quotadv1.GetLedgerResponse](answer{wire: wire}, err)
	if errors.Is(err, ErrUnavailable) {
		return false
	}
	if c.asked = true; err == nil {
		c.ledgerID.Store(reply.LedgerId)
	}
	return true
}

func (c *courier) deliverFound(ctx context.Context, name string) error {
	entry, err := c.spool.read(name)
	if err == nil && c.isForThisLedger(entry) {
		_, err = c.deliver(ctx, &parcel{courier: c, name: name, entry: entry}, nil)
	} else if err != nil && err != errNotOurs && !errors.Is(err, fs.ErrNotExist) {
		c.log.Warn("an entry cannot be read, and is left in the spool", "entry", name, "error", err)
	}
	return err
}

func (c *courier) isForThisLedger(entry *quotadv1.SpoolEntry) bool {
	if ledger := c.ledger(); entry.LedgerId != "" && ledger != "" {
		return entry.LedgerId == ledger
	}
	return entry.TokenDigest == c.tokenDigest
}
