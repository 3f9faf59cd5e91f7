package billing

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"quotad/gen/quotadv1"
)

var (
	// ErrUnavailable means that no address answered in time.
	ErrUnavailable = errors.New("billing: quotad did not answer")
	// ErrPending means that a Commit, Charge or Release is still being retried, the first two from the spool.
	// Do not send it again.
	ErrPending = errors.New("billing: not delivered yet, and still being retried")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("billing: the client is closed")
)

// Refusal is quotad's answer that it did not do what was asked.
type Refusal struct {
	Code codes.Code
	// Reason is an ErrorReason less its prefix, such as "INSUFFICIENT_QUOTA".
	Reason   string
	Message  string
	Metadata map[string]string
	// RetryAfter is above zero if waiting will help.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Message }

// Reason is that of the Refusal in err, or "" if there is none.
func Reason(err error) string {
	var refusal *Refusal
	if errors.As(err, &refusal) {
		return refusal.Reason
	}
	return ""
}

// outcomeOf says what became of a hold that was settled already: "committed", "released" or "unknown".
func outcomeOf(err error) string {
	if refusal, is := err.(*Refusal); is {
		return refusal.Metadata["outcome"]
	}
	return ""
}

// unanswered is the failure of an attempt that should be made again.
type unanswered struct {
	cause      error
	overloaded bool
	retryAfter time.Duration
}

func (u *unanswered) Error() string   { return fmt.Sprint(ErrUnavailable, ": ", u.cause) }
func (u *unanswered) Unwrap() []error { return []error{ErrUnavailable, u.cause} }

func fromRPCError(err error) error {
	if err == nil {
		return nil
	}
	answer := status.Convert(err)
	refusal := &quotadv1.Status{Code: int32(answer.Code()), Message: answer.Message()}
	for _, detail := range answer.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			refusal.Reason, refusal.Metadata = detail.Reason, detail.Metadata
		case *errdetails.RetryInfo:
			refusal.RetryDelay = detail.RetryDelay
		}
	}
	return fromStatus(refusal)
}

func fromStatus(answer *quotadv1.Status) error {
	code, retryAfter := codes.Code(answer.Code), answer.RetryDelay.AsDuration()
	switch code {
	// gRPC reports a connection that breaks during a call as any of these.
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown:
		return &unanswered{status.Error(code, answer.Message), answer.Reason == "OVERLOADED", retryAfter}
	}
	if answer.Reason == "" {
		return status.Error(code, answer.Message)
	}
	return &Refusal{code, answer.Reason, answer.Message, answer.Metadata, retryAfter}
}
