package billing

import (
	"errors"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var (
	// ErrUnavailable means that no address answered in time.
	ErrUnavailable = errors.New("billing: quotad did not answer")
	// ErrPending means that a Commit, Charge or Release is still being retried. Do not send it again.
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

func asRefusal(err error) error {
	if err == nil {
		return nil
	}
	answer := status.Convert(err)
	refusal := &Refusal{Code: answer.Code(), Message: answer.Message()}
	for _, detail := range answer.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			refusal.Reason, refusal.Metadata = detail.Reason, detail.Metadata
		case *errdetails.RetryInfo:
			refusal.RetryAfter = detail.RetryDelay.AsDuration()
		}
	}
	if refusal.Reason == "" {
		return err
	}
	return refusal
}
