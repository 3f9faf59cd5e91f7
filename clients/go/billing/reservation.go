package billing

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"quotad/gen/quotadv1"
)

const defaultTTL = 10 * time.Minute

// Reservation is an open hold. Defer its Release, and Commit when there is usage.
type Reservation struct {
	// ReserveResponse is the first answer. Send its MaxOutputTokens to the provider.
	*quotadv1.ReserveResponse

	client        *Client
	stopKeepAlive context.CancelFunc

	mu        sync.Mutex
	request   *quotadv1.ReserveRequest // With the model and group of the last Extend.
	committed bool
	released  bool
}

// Reserve holds the price of an estimate, or returns a *Refusal. It makes a request id if there is none.
// The hold is extended until it is settled or ctx ends.
func (c *Client) Reserve(ctx context.Context, request *quotadv1.ReserveRequest) (*Reservation, error) {
	request = proto.CloneOf(request)
	request.RequestId = cmp.Or(request.RequestId, rand.Text())
	request.Ttl = cmp.Or(request.Ttl, durationpb.New(defaultTTL))

	// The call outlives a caller who leaves, since only its answer can free the hold that it may have made.
	done := make(chan outcome[quotadv1.ReserveResponse])
	started := c.start(c.timeout, func(detached context.Context) {
		reply, err := c.quota.Reserve(detached, request)
		select {
		case done <- outcome[quotadv1.ReserveResponse]{reply, err}:
		case <-ctx.Done():
			if err == nil {
				releasing, cancel := context.WithTimeout(c.alive, releasePatience)
				defer cancel()
				c.quota.Release(releasing, &quotadv1.ReleaseRequest{ReservationId: reply.ReservationId})
			}
		}
	})
	if !started {
		return nil, ErrClosed
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-done:
		if result.err != nil {
			return nil, result.err
		}
		r := &Reservation{ReserveResponse: result.reply, client: c, request: request}
		ctx, r.stopKeepAlive = context.WithCancel(ctx)
		go r.keepAlive(ctx, request.Ttl)
		return r, nil
	}
}

// Extend moves the hold to another model or group, or raises its estimate. It fills in the reservation's id.
func (r *Reservation) Extend(ctx context.Context, request *quotadv1.ExtendRequest) (*quotadv1.ExtendResponse, error) {
	request = proto.CloneOf(request)
	request.ReservationId = r.ReservationId
	ctx, cancel := context.WithTimeout(ctx, r.client.timeout)
	defer cancel()
	reply, err := r.client.quota.Extend(ctx, request)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.request.Model, r.request.Group = cmp.Or(request.Model, r.request.Model), cmp.Or(request.Group, r.request.Group)
	}
	return reply, err
}

// Commit books the usage, and fills in the reservation's id. After a Release it books it by Charge.
// If it is refused, the hold stays until it expires, so that another Commit can follow.
func (r *Reservation) Commit(request *quotadv1.CommitRequest) (*quotadv1.CommitResponse, error) {
	request = proto.CloneOf(request)
	request.ReservationId = r.ReservationId
	r.stopKeepAlive()
	r.mu.Lock()
	released := r.released
	r.committed = true
	r.mu.Unlock()
	if released {
		return r.chargeInstead(request)
	}
	owed := &quotadv1.Operation{Request: &quotadv1.Operation_Commit{Commit: request}}
	return deliver(r.client, commitPatience, owed, func(ctx context.Context) (*quotadv1.CommitResponse, error) {
		return r.client.quota.Commit(ctx, request)
	})
}

// Release frees the hold. It does nothing after a Commit or Release.
func (r *Reservation) Release() error {
	r.stopKeepAlive()
	r.mu.Lock()
	settled := r.committed || r.released
	r.released = r.released || !settled
	r.mu.Unlock()
	if settled {
		return nil
	}
	_, err := deliver(r.client, releasePatience, nil, func(ctx context.Context) (*quotadv1.ReleaseResponse, error) {
		return r.client.quota.Release(ctx, &quotadv1.ReleaseRequest{ReservationId: r.ReservationId})
	})
	return err
}

// Reported is a Commit of a provider's own JSON: a usage object, or a response or event that has one.
func Reported(format quotadv1.UsageFormat, json []byte) *quotadv1.CommitRequest {
	usage := &quotadv1.ProviderUsage{Format: format, Json: strings.ToValidUTF8(string(json), "\ufffd")}
	return &quotadv1.CommitRequest{Used: &quotadv1.CommitRequest_ProviderUsage{ProviderUsage: usage}}
}

// Counted is a Commit of your own counts.
func Counted(usage *quotadv1.Usage) *quotadv1.CommitRequest {
	return &quotadv1.CommitRequest{Used: &quotadv1.CommitRequest_Usage{Usage: usage}}
}

func (r *Reservation) chargeInstead(commit *quotadv1.CommitRequest) (*quotadv1.CommitResponse, error) {
	r.mu.Lock()
	charge := &quotadv1.ChargeRequest{
		RequestId: "late:" + r.ReservationId,
		Account:   r.request.Account,
		Model:     cmp.Or(commit.Model, r.request.Model),
		Group:     cmp.Or(commit.Group, r.request.Group),
		Tags:      map[string]string{},
		Itemise:   commit.Itemise,
	}
	maps.Copy(charge.Tags, r.request.Tags)
	r.mu.Unlock()
	maps.Copy(charge.Tags, commit.Tags)
	switch used := commit.Used.(type) {
	case *quotadv1.CommitRequest_Usage:
		charge.Used = &quotadv1.ChargeRequest_Usage{Usage: used.Usage}
	case *quotadv1.CommitRequest_ProviderUsage:
		charge.Used = &quotadv1.ChargeRequest_ProviderUsage{ProviderUsage: used.ProviderUsage}
	}
	reply, err := r.client.Charge(charge)
	if err != nil {
		return nil, err
	}
	return &quotadv1.CommitResponse{
		ChargedQuota:    reply.ChargedQuota,
		AdjustmentQuota: reply.ChargedQuota - r.HeldQuota,
		AvailableQuota:  reply.AvailableQuota,
		ReceiptId:       reply.ReceiptId,
		Marks:           reply.Marks,
		Itemisation:     reply.Itemisation,
	}, nil
}

func (r *Reservation) keepAlive(ctx context.Context, ttl *durationpb.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.client.alive.Done():
			return
		case <-time.After(max(ttl.AsDuration()/3, longestPause)):
		}
		if _, err := r.Extend(ctx, &quotadv1.ExtendRequest{Ttl: ttl}); err != nil && !errors.Is(err, ErrUnavailable) {
			return // The hold will expire, and a Commit is still booked after that.
		}
	}
}
