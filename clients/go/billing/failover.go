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
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	attemptTimeout = 2 * time.Second
	firstPause     = 10 * time.Millisecond
	longestPause   = 300 * time.Millisecond
)

// failover is a connection that repeats a call on each address in turn, until one answers or the context ends.
// Only calls that are safe to repeat may go through it.
type failover struct {
	conns         []*grpc.ClientConn
	current       atomic.Int64 // The address that answered last.
	authorization string
}

func dial(config Config) (*failover, error) {
	security := insecure.NewCredentials()
	if config.TLS != nil {
		security = credentials.NewTLS(config.TLS)
	}
	// gRPC's own backoff grows to two minutes, for which it would not notice a daemon that is back.
	reconnect := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
		MinConnectTimeout: 5 * time.Second,
	}
	// Without pings, a connection to a host that has vanished is kept for many minutes.
	pings := keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security), grpc.WithConnectParams(reconnect), grpc.WithKeepaliveParams(pings),
	}
	f := &failover{authorization: "Bearer " + config.Token}
	for _, address := range config.Addresses {
		conn, err := grpc.NewClient(address, options...)
		if err != nil {
			f.close()
			return nil, fmt.Errorf("billing: address %q: %w", address, err)
		}
		f.conns = append(f.conns, conn)
	}
	return f, nil
}

func (f *failover) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	// gRPC would report text that is not UTF-8 as Internal, which is retried.
	if _, err := proto.Marshal(request.(proto.Message)); err != nil {
		return fmt.Errorf("billing: %w", err)
	}
	ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs("authorization", f.authorization))
	first := int(f.current.Load())
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var err error
		for step := range f.conns {
			index := (first + step) % len(f.conns)
			attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
			err = f.conns[index].Invoke(attempt, method, request, reply, options...)
			cancel()
			if !unanswered(err) {
				f.current.Store(int64(index))
				return asRefusal(err)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func (f *failover) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

func (f *failover) close() {
	for _, conn := range f.conns {
		conn.Close()
	}
}

// unanswered includes the codes that gRPC gives to a stream that was reset, which quotad never refuses with.
func unanswered(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled || code == codes.Internal
}
