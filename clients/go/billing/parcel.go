package billing

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"quotad/gen/quotadv1"
)

const (
	// What an entry states if its date is missing or impossible: only an id that the ledger knows gets an answer.
	unknownAge = 10 * 365 * 24 * time.Hour
	clockSlack = time.Minute
	longestTag = 1024 // The daemon keeps less, and marks the receipt.
)

// parcel is a Commit or Charge that was not booked at its first attempt, and its copy in the spool.
type parcel struct {
	courier *courier
	name    string

	mu          sync.Mutex
	entry       *quotadv1.SpoolEntry
	needsSaving bool
}

// pack takes the serialised request, and for a Commit its serialised Reserve.
func (c *courier) pack(verb *verb, request, reserve []byte, firstAttempt time.Time) *parcel {
	var batch quotadv1.BatchRequest
	proto.Unmarshal(appendOperation(nil, verb, request), &batch)
	operation := batch.Operations[0]
	entry := &quotadv1.SpoolEntry{Format: spoolFormat, Operation: operation, LedgerId: c.ledger(), TokenDigest: c.tokenDigest}
	usage, tags := operation.GetCommit().GetProviderUsage(), operation.GetCommit().GetTags()
	if charge := operation.GetCharge(); charge != nil {
		usage, tags = charge.GetProviderUsage(), charge.Tags
		entry.LedgerId = cmp.Or(charge.LedgerId, entry.LedgerId)
		firstAttempt = firstAttempt.Add(-charge.Age.AsDuration())
		charge.LedgerId, charge.Age = entry.LedgerId, nil
	} else {
		entry.Reserve = &quotadv1.ReserveRequest{}
		proto.Unmarshal(reserve, entry.Reserve)
	}
	operation.FirstAttemptTime = timestamppb.New(firstAttempt)
	if usage != nil {
		usage.Json = withoutContent(usage.Json)
	}
	for key, value := range tags {
		tags[key] = asText(value[:min(len(value), longestTag)])
	}
	name := fmt.Sprintf("%d-%s", time.Now().UnixMilli(), rand.Text()[:16])
	c.own.Store(name, nil)
	return &parcel{courier: c, name: name, entry: entry, needsSaving: true}
}

func (p *parcel) request() (*verb, []byte) {
	operation := p.entry.Operation
	if commit := operation.GetCommit(); commit != nil {
		return verbCommit, mustEncode(commit)
	}
	age := time.Since(operation.FirstAttemptTime.AsTime())
	if operation.FirstAttemptTime == nil || age < -clockSlack {
		age = unknownAge
	}
	charge := proto.CloneOf(operation.GetCharge())
	charge.Age, charge.LedgerId = durationpb.New(max(age, 0)), cmp.Or(charge.LedgerId, p.entry.LedgerId)
	return verbCharge, mustEncode(charge)
}

// becomeCharge is for a Commit whose hold was released. The Charge takes each field that it has in common with the
// Reserve or the Commit. Every client makes the same one, so it books once.
func (p *parcel) becomeCharge() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	commit := p.entry.Operation.GetCommit()
	if commit == nil || p.entry.Reserve.GetAccount() == "" {
		return false
	}
	charge := &quotadv1.ChargeRequest{}
	for _, source := range []proto.Message{p.entry.Reserve, commit} {
		shared := charge.ProtoReflect().New()
		for field, value := range source.ProtoReflect().Range {
			if same := shared.Descriptor().Fields().ByName(field.Name()); same != nil {
				setField(shared, same, value)
			}
		}
		proto.Merge(charge, shared.Interface())
	}
	charge.RequestId = "late:" + commit.ReservationId
	p.entry.Operation.Request, p.entry.Reserve = &quotadv1.Operation_Charge{Charge: charge}, nil
	return true
}

func setField(message protoreflect.Message, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	if !field.IsMap() {
		message.Set(field, value)
		return
	}
	for key, item := range value.Map().Range {
		message.Mutable(field).Map().Set(key, item)
	}
}

func (p *parcel) save() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.needsSaving {
		p.needsSaving = false
		if err := p.courier.spool.write(p.name, p.entry); err != nil {
			p.report(fmt.Errorf("the spool cannot be written: %w", err))
		}
	}
}

// refuse keeps it for the operator.
func (p *parcel) refuse(err error) {
	p.mu.Lock()
	p.entry.Refusal, p.needsSaving = &quotadv1.Status{Reason: Reason(err), Message: asText(err.Error())}, true
	p.mu.Unlock()
	p.save()
}

func (p *parcel) discard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.needsSaving = false
	p.courier.spool.remove(p.name)
}

func (p *parcel) report(why error) {
	operation, _ := protojson.Marshal(p.entry.Operation)
	p.courier.log.Error("a charge was not booked", "error", why, "operation", string(operation))
}
