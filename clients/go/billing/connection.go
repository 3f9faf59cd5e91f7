package billing

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
)

const (
	// A daemon that is frozen or cut off gives no error, so an attempt must end in time to try the next address.
	longestAttempt = 2 * time.Second
	firstPause     = 10 * time.Millisecond
	longestPause   = 200 * time.Millisecond
	// Of all the calls that are waiting, so that an outage does not take the gateway's CPU.
	retriesPerSecond = 2000
	windowBytes      = 4 << 20
)

// connection is a client's addresses, and which of them answered last.
type connection struct {
	conns    []*grpc.ClientConn
	current  atomic.Int64
	retrying atomic.Int64
	headers  metadata.MD
	attempt  time.Duration
}

func dial(config Config) (*connection, error) {
	security := insecure.NewCredentials()
	if config.TLS != nil {
		security = credentials.NewTLS(config.TLS)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(serialised{})),
		grpc.WithNoProxy(), // $https_proxy is set for reaching providers, and must not see the token.
		// gRPC's own backoff grows to two minutes, for which it would not notice a daemon that is back.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: 5 * time.Second,
		}),
		// Without pings, a connection to a host that has vanished is kept for many minutes.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		// A window that gRPC sizes itself costs a ping for each reply.
		grpc.WithInitialWindowSize(windowBytes),
		grpc.WithInitialConnWindowSize(windowBytes),
	}
	c := &connection{
		headers: metadata.Pairs("authorization", "Bearer "+config.Token),
		attempt: min(longestAttempt, config.Timeout/time.Duration(len(config.Addresses))),
	}
	for _, address := range config.Addresses {
		conn, err := grpc.NewClient(address, options...)
		if err != nil {
			c.close()
			return nil, fmt.Errorf("billing: address %q: %w", address, err)
		}
		c.conns = append(c.conns, conn)
	}
	return c, nil
}

// invoke is one attempt, at the address that it returns.
func (c *connection) invoke(ctx context.Context, method string, request []byte) (reply []byte, index int64, err error) {
	index = c.current.Load()
	attempt, cancel := context.WithTimeout(metadata.NewOutgoingContext(ctx, c.headers), c.attempt)
	defer cancel()
	err = fromRPCError(c.conns[index].Invoke(attempt, method, request, &reply))
	if !errors.Is(ctx.Err(), context.Canceled) {
		c.note(err, index)
	}
	return reply, index, err
}

// serialised is a gRPC codec for messages that are bytes already.
type serialised struct{}

func (serialised) Name() string { return "proto" }

func (serialised) Marshal(request any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(request.([]byte))}, nil
}

func (serialised) Unmarshal(data mem.BufferSlice, reply any) error {
	*reply.(*[]byte) = data.Materialize()
	return nil
}

// note moves calls that fail together on by one address. An overloaded daemon is the active one, so they stay.
func (c *connection) note(err error, index int64) {
	if failure, is := err.(*unanswered); is && !failure.overloaded {
		c.current.CompareAndSwap(index, (index+1)%int64(len(c.conns)))
	}
}

// retry repeats attempt while err says that there was no answer, until ctx ends.
func (c *connection) retry(ctx context.Context, err error, attempt func() error) error {
	c.retrying.Add(1)
	defer c.retrying.Add(-1)
	for failures := 1; ; failures++ {
		failure, again := err.(*unanswered)
		if !again || ctx.Err() != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(c.pause(failure, failures)):
		}
		err = attempt()
	}
}

// pause is zero while there is an address to try, and longer each time round them all.
func (c *connection) pause(failure *unanswered, failures int) time.Duration {
	longest := max(longestPause, time.Duration(c.retrying.Load())*time.Second/retriesPerSecond)
	pause := longest
	switch {
	case failure.overloaded && failure.retryAfter > 0:
		pause = failure.retryAfter
	case failure.overloaded:
	case failures%len(c.conns) != 0:
		return 0
	default:
		pause = min(firstPause<<min(failures/len(c.conns)-1, 20), longest)
	}
	return pause + rand.N(pause/2+1)
}

func (c *connection) close() {
	for _, conn := range c.conns {
		conn.Close()
	}
}
