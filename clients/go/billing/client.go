// Package billing bills a gateway's requests through quotad: Reserve, call the provider, then Commit or Release.
//
// It makes the request ids, retries each call over several addresses, and keeps a long request's hold alive. A Commit,
// Charge or Release takes no context, because the caller who hangs up must not cancel the bill.
package billing

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"quotad/gen/quotadv1"
)

// How long each call is retried. They are within the daemon's default --late-commit and --charge-id-ttl.
const (
	commitPatience  = 24 * time.Hour
	chargePatience  = 50 * time.Minute
	releasePatience = 10 * time.Minute
)

// Client is safe for concurrent use. Make one for the process.
type Client struct {
	conn    *failover
	quota   quotadv1.QuotaServiceClient
	timeout time.Duration
	log     *slog.Logger

	alive     context.Context // Ends when Close gives up.
	giveUp    context.CancelFunc
	mu        sync.Mutex
	closed    bool
	work      sync.WaitGroup
	abandoned atomic.Int64
}

// New connects on the first call.
func New(config Config) (*Client, error) {
	if len(config.Addresses) == 0 || slices.Contains(config.Addresses, "") {
		return nil, errors.New("billing: an address is missing: set QUOTAD_ADDRESS")
	}
	if config.Token == "" {
		return nil, errors.New("billing: there is no token: set QUOTAD_TOKEN or QUOTAD_TOKEN_FILE")
	}
	conn, err := dial(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		conn:    conn,
		quota:   quotadv1.NewQuotaServiceClient(conn),
		timeout: cmp.Or(config.Timeout, 10*time.Second),
		log:     cmp.Or(config.Logger, slog.Default()),
	}
	c.alive, c.giveUp = context.WithCancel(context.Background())
	return c, nil
}

// Close waits, until ctx ends, for the calls that are being retried. It logs each charge that it then gives up on.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	defer context.AfterFunc(ctx, c.giveUp)()
	c.work.Wait()
	c.giveUp()
	c.conn.close()
	if count := c.abandoned.Load(); count > 0 {
		return fmt.Errorf("billing: %d charges were not delivered: the log has them", count)
	}
	return nil
}

// Charge books usage or a fee that had no hold. It makes a request id if there is none.
func (c *Client) Charge(request *quotadv1.ChargeRequest) (*quotadv1.ChargeResponse, error) {
	request = proto.CloneOf(request)
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	owed := &quotadv1.Operation{Request: &quotadv1.Operation_Charge{Charge: request}}
	return deliver(c, chargePatience, owed, func(ctx context.Context) (*quotadv1.ChargeResponse, error) {
		return c.quota.Charge(ctx, request)
	})
}

// Quote prices usage and changes nothing.
func (c *Client) Quote(ctx context.Context, request *quotadv1.QuoteRequest) (*quotadv1.QuoteResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.quota.Quote(ctx, request)
}

// Balance reads what an account can spend.
func (c *Client) Balance(ctx context.Context, account string) (*quotadv1.GetBalanceResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.quota.GetBalance(ctx, &quotadv1.GetBalanceRequest{Account: account})
}

// start runs work that Close waits for, and reports false if it is too late.
func (c *Client) start(patience time.Duration, work func(context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.work.Go(func() {
			ctx, cancel := context.WithTimeout(c.alive, patience)
			defer cancel()
			work(ctx)
		})
	}
	return !c.closed
}

type outcome[Reply any] struct {
	reply *Reply
	err   error
}

// deliver retries send for all of patience, but makes its caller wait only for the client's timeout.
// owed is the charge that is lost if it fails, or nil.
func deliver[Reply any](
	c *Client, patience time.Duration, owed *quotadv1.Operation, send func(context.Context) (*Reply, error),
) (*Reply, error) {
	done := make(chan outcome[Reply], 1)
	started := c.start(patience, func(ctx context.Context) {
		reply, err := send(ctx)
		c.noteLoss(owed, err)
		done <- outcome[Reply]{reply, err}
	})
	if !started {
		c.noteLoss(owed, ErrClosed)
		return nil, ErrClosed
	}
	select {
	case result := <-done:
		return result.reply, result.err
	case <-time.After(c.timeout):
		c.log.Warn("quotad is not answering: a settlement is still being retried")
		return nil, ErrPending
	}
}

func (c *Client) noteLoss(owed *quotadv1.Operation, err error) {
	if owed == nil || err == nil {
		return
	}
	if errors.Is(err, ErrUnavailable) {
		c.abandoned.Add(1)
	}
	operation, _ := protojson.Marshal(owed) // It fails only for text that is not UTF-8, which err then says.
	c.log.Error("a charge was not booked", "error", err, "operation", string(operation))
}
