// Package billing bills a gateway's requests through quotad: Reserve, call the provider, then Commit or Release.
//
// It makes the request ids, merges calls that overlap, retries over several addresses, and keeps a long request's hold
// alive. A Commit or Charge that gets no answer waits on disk. It takes no context, because the caller who hangs up
// must not cancel the bill.
package billing

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"quotad/gen/quotadv1"
)

const closePoll = 2 * time.Millisecond

// Client is safe for concurrent use. Make one for the process.
type Client struct {
	conn    *connection
	merger  *merger
	courier *courier
	holds   openHolds
	timeout time.Duration
	log     *slog.Logger

	alive     context.Context // Ends when Close gives up.
	giveUp    context.CancelFunc
	closed    atomic.Bool
	working   atomic.Int64 // What Close waits for.
	abandoned atomic.Int64
}

// New returns at once. In the background, the client starts to deliver what earlier ones have left in the spool.
func New(config Config) (*Client, error) {
	if len(config.Addresses) == 0 || slices.Contains(config.Addresses, "") {
		return nil, errors.New("billing: an address is missing: set QUOTAD_ADDRESS")
	}
	if config.Token == "" {
		return nil, errors.New("billing: there is no token: set QUOTAD_TOKEN or QUOTAD_TOKEN_FILE")
	}
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	conn, err := dial(config)
	if err != nil {
		return nil, err
	}
	c := &Client{conn: conn, timeout: config.Timeout, log: cmp.Or(config.Logger, slog.Default())}
	c.alive, c.giveUp = context.WithCancel(context.Background())
	c.merger = &merger{conn: conn, alive: c.alive, timeout: c.timeout}
	digest := sha256.Sum256([]byte("spool:" + config.Token))
	c.courier = &courier{merger: c.merger, spool: newSpool(config.Spool), log: c.log, tokenDigest: hex.EncodeToString(digest[:8])}
	c.enter()
	go c.sweepUntilClosed()
	go c.holds.renewUntil(c.alive)
	return c, nil
}

// Close waits, until ctx ends, for the calls that are being retried. Charges that it gives up on stay in the spool.
func (c *Client) Close(ctx context.Context) error {
	c.closed.Store(true)
	defer context.AfterFunc(ctx, c.giveUp)()
	for c.working.Load() > 0 {
		time.Sleep(closePoll)
	}
	c.giveUp()
	c.conn.close()
	if count := c.abandoned.Load(); count > 0 {
		return fmt.Errorf("billing: %d charges were not delivered: see the log, and %s", count, c.courier.spool.pending)
	}
	return nil
}

// Charge books usage or a fee that had no hold. It makes a request id if there is none.
func (c *Client) Charge(request *quotadv1.ChargeRequest) (*quotadv1.ChargeResponse, error) {
	wire, err := encodeUsed(request)
	if err != nil {
		return nil, err
	}
	if request.GetRequestId() == "" {
		wire = appendNewID(wire, chargeIDField)
	}
	result, _, err := c.book(verbCharge, wire, nil, time.Now())
	return decode[quotadv1.ChargeResponse](result, err)
}

// Quote prices usage and changes nothing.
func (c *Client) Quote(ctx context.Context, request *quotadv1.QuoteRequest) (*quotadv1.QuoteResponse, error) {
	return decode[quotadv1.QuoteResponse](c.read(ctx, quotadv1.QuotaService_Quote_FullMethodName, request))
}

// Balance reads what an account can spend.
func (c *Client) Balance(ctx context.Context, account string) (*quotadv1.GetBalanceResponse, error) {
	return c.GetBalance(ctx, &quotadv1.GetBalanceRequest{Account: account})
}

// GetBalance is Balance for a model or a session, or with each budget and grant.
func (c *Client) GetBalance(ctx context.Context, request *quotadv1.GetBalanceRequest) (*quotadv1.GetBalanceResponse, error) {
	return decode[quotadv1.GetBalanceResponse](c.read(ctx, quotadv1.QuotaService_GetBalance_FullMethodName, request))
}

func (c *Client) read(ctx context.Context, method string, request proto.Message) (reply answer, err error) {
	wire, err := encode(request)
	if err != nil {
		return reply, err
	}
	if c.closed.Load() {
		return reply, ErrClosed
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	attempt := func() (err error) {
		reply.wire, _, err = c.conn.invoke(ctx, method, wire)
		return err
	}
	err = c.conn.retry(ctx, attempt(), attempt)
	return reply, err
}

// sweepUntilClosed has entered for its first sweep, so that even a brief program makes one.
func (c *Client) sweepUntilClosed() {
	for open := true; open; open = c.enter() {
		ctx, cancel := context.WithTimeout(c.alive, c.timeout)
		more := c.courier.sweep(ctx)
		cancel()
		c.leave()
		if !more {
			time.Sleep(sweepEvery)
		}
	}
	c.leave()
}
