package billing

import (
	"cmp"
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"quotad/gen/quotadv1"
)

const (
	defaultTTL      = 10 * time.Minute
	releasePatience = 10 * time.Minute
)

var defaultTTLBytes = mustEncode(&quotadv1.ReserveRequest{Ttl: durationpb.New(defaultTTL)})

// Reservation is an open hold. Defer its Release, and Commit when there is usage.
type Reservation struct {
	// ReserveResponse is the first answer. Send its MaxOutputTokens to the provider.
	*quotadv1.ReserveResponse

	client  *Client
	request []byte // The serialised Reserve.
	renewal renewal

	mu           sync.Mutex
	model, group string // With the channel, those of the last Extend that was answered.
	channel      string
	used         bool
	released     bool
	refusedEntry string
	firstSent    time.Time // Of a Commit. It dates every later one, which may become the same Charge.
}

// Reserve holds the price of an estimate, or returns a *Refusal. It makes a request id if there is none.
// The hold is extended until it is settled or ctx ends.
func (c *Client) Reserve(ctx context.Context, request *quotadv1.ReserveRequest) (*Reservation, error) {
	wire, err := encode(request)
	if err != nil {
		return nil, err
	}
	if request.GetRequestId() == "" {
		wire = appendNewID(wire, reserveIDField)
	}
	ttl := request.GetTtl().AsDuration()
	if request.GetTtl() == nil {
		wire, ttl = append(wire, defaultTTLBytes...), defaultTTL
	}
	held, err := decode[quotadv1.ReserveResponse](c.await(ctx, verbReserve, wire, c.timeout, ErrUnavailable, (*Client).freeUnclaimed))
	if err != nil {
		return nil, err
	}
	r := &Reservation{ReserveResponse: held, client: c, request: wire, model: request.Model, group: request.Group}
	r.channel = request.Channel
	c.holds.add(ctx, r, ttl)
	return r, nil
}

// freeUnclaimed releases a hold whose caller has gone.
func (c *Client) freeUnclaimed(reserved answer) {
	held, _ := decode[quotadv1.ReserveResponse](reserved, nil)
	wire := mustEncode(&quotadv1.ReleaseRequest{ReservationId: held.GetReservationId()})
	c.finish(c.merger.submit(verbRelease, wire), verbRelease, wire, releasePatience)
}

// Extend moves the hold to another model, group or channel, or raises its estimate. It fills in the reservation's id.
func (r *Reservation) Extend(ctx context.Context, request *quotadv1.ExtendRequest) (*quotadv1.ExtendResponse, error) {
	request = proto.CloneOf(request)
	request.ReservationId = r.ReservationId
	wire, err := encode(request)
	if err != nil {
		return nil, err
	}
	result, err := r.client.await(ctx, verbExtend, wire, r.client.timeout, ErrUnavailable, nil)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.model, r.group = cmp.Or(request.Model, r.model), cmp.Or(request.Group, r.group)
		r.channel = cmp.Or(request.Channel, r.channel)
	}
	return decode[quotadv1.ExtendResponse](result, err)
}

// Commit books the usage, and fills in the reservation's id. If the hold was released, it books it by Charge.
// If it is refused, it is kept for `quotad resend`, and another Commit can take its place.
func (r *Reservation) Commit(request *quotadv1.CommitRequest) (*quotadv1.CommitResponse, error) {
	r.client.holds.remove(r)
	r.mu.Lock()
	model, group, channel, released := r.model, r.group, r.channel, r.released
	r.used = true
	if r.firstSent.IsZero() {
		r.firstSent = time.Now()
	}
	firstSent := r.firstSent
	r.mu.Unlock()
	wire, err := encodeUsed(request)
	if err != nil {
		return nil, err
	}
	// An Extend may have run although its reply was lost, so the Commit names what the caller believes it used.
	wire = appendText(wire, commitIDField, r.ReservationId)
	wire = appendText(wire, commitModelField, cmp.Or(request.GetModel(), model))
	wire = appendText(wire, commitGroupField, cmp.Or(request.GetGroup(), group))
	if request.GetChannel() == "" {
		wire = appendText(wire, commitChannelField, channel)
	}
	wire = append(wire, ignoreExtendsBytes...)

	var result answer
	var sent *parcel
	if released {
		sent = r.client.courier.pack(verbCommit, wire, r.request, firstSent)
		sent.becomeCharge()
		result, err = r.client.carry(sent, nil, time.Now())
	} else {
		result, sent, err = r.client.book(verbCommit, wire, r.request, firstSent)
	}
	r.replaceRefused(sent, err)
	if result.field == verbCharge.field {
		charge, err := decode[quotadv1.ChargeResponse](result, err)
		if err != nil {
			return nil, err
		}
		return &quotadv1.CommitResponse{
			ChargedQuota:    charge.ChargedQuota,
			AdjustmentQuota: charge.ChargedQuota - r.HeldQuota,
			AvailableQuota:  charge.AvailableQuota,
			ReceiptId:       charge.ReceiptId,
			Marks:           charge.Marks,
			Itemisation:     charge.Itemisation,
		}, nil
	}
	return decode[quotadv1.CommitResponse](result, err)
}

// replaceRefused keeps only the last Commit of a reservation for the operator.
func (r *Reservation) replaceRefused(sent *parcel, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.refusedEntry != "" {
		r.client.courier.spool.remove(r.refusedEntry)
	}
	if r.refusedEntry = ""; err != nil && Reason(err) != "" {
		r.refusedEntry = sent.name
	}
}

// Release frees the hold. It does nothing after a Commit, even a refused one, or another Release.
func (r *Reservation) Release() error {
	r.mu.Lock()
	settled := r.used || r.released
	r.released = r.released || !settled
	r.mu.Unlock()
	if settled {
		return nil
	}
	r.client.holds.remove(r)
	wire := mustEncode(&quotadv1.ReleaseRequest{ReservationId: r.ReservationId})
	_, err := r.client.await(context.Background(), verbRelease, wire, releasePatience, ErrPending, nil)
	return err
}

// Reported is a Commit of a provider's own JSON: a usage object, or a response or event that has one.
func Reported(format quotadv1.UsageFormat, json []byte) *quotadv1.CommitRequest {
	usage := &quotadv1.ProviderUsage{Format: format, Json: asText(string(json))}
	return &quotadv1.CommitRequest{Used: &quotadv1.CommitRequest_ProviderUsage{ProviderUsage: usage}}
}

// Counted is a Commit of your own counts.
func Counted(usage *quotadv1.Usage) *quotadv1.CommitRequest {
	return &quotadv1.CommitRequest{Used: &quotadv1.CommitRequest_Usage{Usage: usage}}
}
