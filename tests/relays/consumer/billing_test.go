// What only Go's client has. test_libraries.py runs it in a module of its own.
package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"quotad/billing"
	"quotad/gen/quotadv1"
)

const opening = 1000

var ten = &quotadv1.Usage{InputTokens: 10}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(t *testing.T) *billing.Client {
	t.Parallel()
	quota := must(billing.New(must(billing.ConfigFromEnv())))
	t.Cleanup(func() { quota.Close(context.Background()) })
	return quota
}

// request is for the test's own account.
func request(t *testing.T) *quotadv1.ReserveRequest {
	return &quotadv1.ReserveRequest{Account: t.Name(), Model: "unit", Estimate: &quotadv1.Usage{InputTokens: 50}}
}

func expect(t *testing.T, quota *billing.Client, spent, held int64) {
	t.Helper()
	if got := must(quota.Balance(t.Context(), t.Name())); got.BalanceQuota != opening-spent || got.HeldQuota != held {
		t.Fatalf("want %d spent and %d held, got %v", spent, held, got)
	}
}

func TestChargesGetIdsOfTheirOwn(t *testing.T) {
	quota := connect(t)
	charge := &quotadv1.ChargeRequest{Account: t.Name(), Model: "unit", Used: &quotadv1.ChargeRequest_Usage{Usage: ten}}
	must(quota.Charge(charge))
	must(quota.Charge(charge))
	quote := must(quota.Quote(t.Context(), &quotadv1.QuoteRequest{Model: "unit", Used: &quotadv1.QuoteRequest_Usage{Usage: ten}}))
	expect(t, quota, 2*quote.Quota, 0)
}

func TestARefusalHasItsAmounts(t *testing.T) {
	quota, large := connect(t), request(t)
	large.Estimate.InputTokens = opening + 1
	_, err := quota.Reserve(t.Context(), large)
	refusal, _ := errors.AsType[*billing.Refusal](err)
	if billing.Reason(err) != "INSUFFICIENT_QUOTA" || refusal.Metadata["needed"] != "1001" {
		t.Fatal(err)
	}
}

func TestACancelledReserveLeavesNoHold(t *testing.T) {
	quota, leaving := connect(t), must(billing.New(must(billing.ConfigFromEnv())))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if hold, err := leaving.Reserve(ctx, request(t)); err == nil {
		hold.Release() // The answer won the race.
	}
	leaving.Close(t.Context())
	expect(t, quota, 0, 0)
}

func TestTagsThatAreNotUTF8DoNotStopACommit(t *testing.T) {
	quota := connect(t)
	used := billing.Counted(ten)
	used.Tags = map[string]string{"user": "\xff"}
	must(must(quota.Reserve(t.Context(), request(t))).Commit(used))
	expect(t, quota, 10, 0)
}

func TestCloseReportsAndLogsWhatWasNotDelivered(t *testing.T) {
	var log bytes.Buffer
	quota := must(billing.New(billing.Config{
		Addresses: []string{"unix:" + t.TempDir() + "/none"},
		Token:     "any",
		Spool:     t.TempDir(),
		Timeout:   50 * time.Millisecond,
		Logger:    slog.New(slog.NewTextHandler(&log, nil)),
	}))
	if _, err := quota.Charge(&quotadv1.ChargeRequest{Account: "owing"}); !errors.Is(err, billing.ErrPending) {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := quota.Close(ended); err == nil || !strings.Contains(log.String(), "owing") {
		t.Fatal(err, log.String())
	}
}
