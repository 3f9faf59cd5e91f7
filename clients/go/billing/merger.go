package billing

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"quotad/gen/quotadv1"
)

const (
	lanes           = 3 // Batches under way at once, so that one is built while the daemon syncs another.
	fullEnough      = 64
	batchOperations = 1024
	batchBytes      = 1 << 20
)

// verb is a call that a Batch can carry.
type verb struct {
	method string
	field  protowire.Number // In Operation, and in Result.
}

var (
	verbReserve = newVerb("reserve", quotadv1.QuotaService_Reserve_FullMethodName)
	verbCommit  = newVerb("commit", quotadv1.QuotaService_Commit_FullMethodName)
	verbRelease = newVerb("release", quotadv1.QuotaService_Release_FullMethodName)
	verbExtend  = newVerb("extend", quotadv1.QuotaService_Extend_FullMethodName)
	verbCharge  = newVerb("charge", quotadv1.QuotaService_Charge_FullMethodName)

	operationsField = fieldOf[*quotadv1.BatchRequest]("operations").Number()
	statusField     = fieldOf[*quotadv1.Result]("status").Number()
)

func newVerb(name protoreflect.Name, method string) *verb {
	return &verb{method, fieldOf[*quotadv1.Operation](name).Number()}
}

// merger makes one attempt at each call. Calls that overlap go as one Batch.
type merger struct {
	conn    *connection
	alive   context.Context
	timeout time.Duration

	mu        sync.Mutex
	queue     []*batch
	busyLanes int
	gathering bool // A lane is about to take a batch, so no other need start.
	lastBytes int
}

type batch struct {
	started      time.Time
	count        int
	wire         []byte // A BatchRequest, once there are two calls.
	firstVerb    *verb
	firstRequest []byte

	done    chan struct{} // Closed when the rest are set.
	results []answer
	address int64
	err     error
}

// answer is a serialised response. Its caller decodes it, so that a Batch is decoded on many cores.
type answer struct {
	field protowire.Number // In Result.
	wire  []byte
}

// ticket is a call's place in its batch.
type ticket struct {
	*batch
	index int
}

// submit takes a serialised request. Its attempt ends within the client's timeout.
func (m *merger) submit(verb *verb, request []byte) ticket {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queue) > 0 {
		last := m.queue[len(m.queue)-1]
		if last.count < batchOperations && max(len(last.wire), len(last.firstRequest))+len(request) < batchBytes {
			if last.count == 1 {
				last.wire = appendOperation(make([]byte, 0, m.lastBytes*5/4), last.firstVerb, last.firstRequest)
			}
			last.wire = appendOperation(last.wire, verb, request)
			last.count++
			return ticket{last, last.count - 1}
		}
	}
	fresh := &batch{started: time.Now(), count: 1, firstVerb: verb, firstRequest: request, done: make(chan struct{})}
	m.queue = append(m.queue, fresh)
	m.openLane()
	return ticket{fresh, 0}
}

func (m *merger) wait(call ticket) (answer, error) {
	<-call.done
	if call.err != nil {
		return answer{}, call.err
	}
	result := call.results[call.index]
	if result.field != statusField {
		return result, nil
	}
	status, err := decode[quotadv1.Status](result, nil)
	if err == nil {
		err = fromStatus(status)
	}
	m.conn.note(err, call.address)
	return answer{}, err
}

func (m *merger) attempt(verb *verb, request []byte) (answer, error) {
	return m.wait(m.submit(verb, request))
}

func (m *merger) openLane() {
	if len(m.queue) > 0 && m.busyLanes < lanes && !m.gathering {
		m.busyLanes++
		m.gathering = true
		go m.runLane()
	}
}

func (m *merger) runLane() {
	m.mu.Lock()
	taken := m.queue[0]
	// Callers that are ready to run are about to join, and a call of their own would cost each far more.
	for seen := 0; taken.count > seen && taken.count < fullEnough; {
		seen = taken.count
		m.mu.Unlock()
		runtime.Gosched()
		m.mu.Lock()
	}
	m.queue[0], m.queue = nil, m.queue[1:]
	m.gathering, m.lastBytes = false, len(taken.wire)
	m.openLane()
	m.mu.Unlock()

	m.send(taken)
	m.mu.Lock()
	m.busyLanes--
	m.openLane()
	m.mu.Unlock()
	close(taken.done)
}

func (m *merger) send(b *batch) {
	ctx, cancel := context.WithDeadline(m.alive, b.started.Add(m.timeout))
	defer cancel()
	var reply []byte
	if b.count == 1 {
		reply, b.address, b.err = m.conn.invoke(ctx, b.firstVerb.method, b.firstRequest)
		b.results = []answer{{b.firstVerb.field, reply}}
		return
	}
	reply, b.address, b.err = m.conn.invoke(ctx, quotadv1.QuotaService_Batch_FullMethodName, b.wire)
	b.results = make([]answer, b.count)
	for index := 0; index < b.count && b.err == nil; index++ {
		var result answer
		result, reply = firstField(reply)
		if b.results[index], _ = firstField(result.wire); b.results[index].field == 0 {
			b.err = &unanswered{cause: errors.New("the results of a Batch do not match its operations")}
		}
	}
}

// firstField gives field 0 unless wire starts with a message.
func firstField(wire []byte) (field answer, rest []byte) {
	number, kind, tagSize := protowire.ConsumeTag(wire)
	if tagSize > 0 && kind == protowire.BytesType {
		if content, size := protowire.ConsumeBytes(wire[tagSize:]); size > 0 {
			return answer{number, content}, wire[tagSize+size:]
		}
	}
	return answer{}, nil
}

func appendOperation(wire []byte, verb *verb, request []byte) []byte {
	wire = protowire.AppendTag(wire, operationsField, protowire.BytesType)
	wire = protowire.AppendVarint(wire, uint64(protowire.SizeTag(verb.field)+protowire.SizeBytes(len(request))))
	return protowire.AppendBytes(protowire.AppendTag(wire, verb.field, protowire.BytesType), request)
}
