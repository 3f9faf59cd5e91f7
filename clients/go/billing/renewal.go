package billing

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"quotad/gen/quotadv1"
)

const (
	renewalsPerTTL = 3
	renewalCheck   = 250 * time.Millisecond
)

// openHolds are the reservations that are being kept alive. One goroutine serves them all.
type openHolds struct {
	mu     sync.Mutex
	list   []*Reservation
	checks int64
}

// renewal is guarded by the mutex of openHolds.
type renewal struct {
	while     context.Context
	ttl       time.Duration
	lastCheck int64
	place     int // In the list, from 1. It is 0 once the hold has left.
}

func (o *openHolds) add(while context.Context, r *Reservation, ttl time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.list = append(o.list, r)
	r.renewal = renewal{while, ttl, o.checks, len(o.list)}
}

func (o *openHolds) remove(r *Reservation) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if place, last := r.renewal.place, len(o.list)-1; place > 0 {
		o.list[last].renewal.place, o.list[place-1] = place, o.list[last]
		o.list[last], o.list, r.renewal.place = nil, o.list[:last], 0
	}
}

func (o *openHolds) renewUntil(alive context.Context) {
	for checks := time.Tick(renewalCheck); alive.Err() == nil; <-checks {
		o.mu.Lock()
		o.checks++
		for _, r := range o.list {
			due := time.Duration(o.checks-r.renewal.lastCheck)*renewalCheck >= r.renewal.ttl/renewalsPerTTL
			if due || r.renewal.while.Err() != nil {
				r.renewal.lastCheck = o.checks
				go o.renew(r.renewal.while, r, r.renewal.ttl)
			}
		}
		o.mu.Unlock()
	}
}

// renew gives up on a hold that cannot be extended. It will expire, and a Commit is still booked after that.
func (o *openHolds) renew(while context.Context, r *Reservation, ttl time.Duration) {
	err := while.Err()
	if err == nil {
		_, err = r.Extend(while, &quotadv1.ExtendRequest{Ttl: durationpb.New(ttl)})
	}
	if err != nil && !errors.Is(err, ErrUnavailable) {
		o.remove(r)
	}
}
