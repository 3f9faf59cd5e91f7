// What the relay does not use of the billing package. test_libraries.py runs it in a module of its own.
package main

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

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

func TestUsageAfterAReleaseIsChargedOnceAsTheExtendedModel(t *testing.T) {
	quota := connect(t)
	hold := must(quota.Reserve(t.Context(), request(t)))
	must(hold.Extend(t.Context(), &quotadv1.ExtendRequest{Model: "tenfold"}))
	expect(t, quota, 0, 500)
	hold.Release()
	must(hold.Commit(billing.Counted(ten)))
	must(hold.Commit(billing.Counted(ten)))
	expect(t, quota, 100, 0)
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

func TestAHoldOutlivesItsTtl(t *testing.T) {
	quota, brief := connect(t), request(t)
	brief.Ttl = durationpb.New(3 * time.Second)
	must(quota.Reserve(t.Context(), brief))
	time.Sleep(4200 * time.Millisecond)
	expect(t, quota, 0, 50)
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

func TestACommitThatCannotBeEncodedFailsAtOnceAndCanBeSentAgain(t *testing.T) {
	quota := connect(t)
	hold := must(quota.Reserve(t.Context(), request(t)))
	bad := billing.Counted(ten)
	bad.Tags = map[string]string{"user": "\xff"}
	if _, err := hold.Commit(bad); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Fatal(err)
	}
	must(hold.Commit(billing.Counted(ten)))
	expect(t, quota, 10, 0)
}

func TestCloseReportsAndLogsWhatWasNotDelivered(t *testing.T) {
	var log bytes.Buffer
	quota := must(billing.New(billing.Config{
		Addresses: []string{"unix:" + t.TempDir() + "/none"},
		Token:     "any",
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
