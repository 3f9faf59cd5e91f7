package billing

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"quotad/gen/quotadv1"
)

// A field that is appended to a serialised message replaces its value, so a caller's request is never changed or copied.
var (
	reserveIDField     = fieldOf[*quotadv1.ReserveRequest]("request_id").Number()
	chargeIDField      = fieldOf[*quotadv1.ChargeRequest]("request_id").Number()
	commitIDField      = fieldOf[*quotadv1.CommitRequest]("reservation_id").Number()
	commitModelField   = fieldOf[*quotadv1.CommitRequest]("model").Number()
	commitGroupField   = fieldOf[*quotadv1.CommitRequest]("group").Number()
	commitChannelField = fieldOf[*quotadv1.CommitRequest]("channel").Number()
	ignoreExtendsBytes = mustEncode(&quotadv1.CommitRequest{IgnoreExtends: true})
)

func fieldOf[Message proto.Message](name protoreflect.Name) protoreflect.FieldDescriptor {
	var message Message
	return message.ProtoReflect().Descriptor().Fields().ByName(name)
}

func encode(request proto.Message) ([]byte, error) {
	wire, err := proto.MarshalOptions{AllowPartial: true}.MarshalAppend(make([]byte, 0, 96), request)
	if err != nil {
		return nil, fmt.Errorf("billing: %w", err)
	}
	return wire, nil
}

// decode passes on the error of the call that gave the answer.
func decode[Reply any, Message interface {
	*Reply
	proto.Message
}](from answer, err error) (Message, error) {
	if err != nil {
		return nil, err
	}
	reply := Message(new(Reply))
	// A new message needs no reset, and proto3 has no required fields to check.
	if err := (proto.UnmarshalOptions{Merge: true, AllowPartial: true}).Unmarshal(from.wire, reply); err != nil {
		return nil, fmt.Errorf("billing: %w", err)
	}
	return reply, nil
}

// mustEncode is for messages whose text came from quotad, or has been encoded before.
func mustEncode(request proto.Message) []byte {
	wire, err := encode(request)
	if err != nil {
		panic(err)
	}
	return wire
}

// encodeUsed mends labels that are not UTF-8, since usage is never refused for those.
func encodeUsed[Request interface {
	proto.Message
	GetTags() map[string]string
}](request Request) ([]byte, error) {
	if wire, err := encode(request); err == nil {
		return wire, nil
	}
	mended := proto.CloneOf(request)
	clear(mended.GetTags())
	for key, value := range request.GetTags() {
		mended.GetTags()[asText(key)] = asText(value)
	}
	if charge, _ := any(mended).(*quotadv1.ChargeRequest); charge.GetFlat() != nil {
		charge.GetFlat().Label = asText(charge.GetFlat().Label)
	}
	return encode(mended)
}

func asText(bytes string) string { return strings.ToValidUTF8(bytes, "\ufffd") }

func appendText(wire []byte, field protowire.Number, text string) []byte {
	if text == "" {
		return wire
	}
	return protowire.AppendString(protowire.AppendTag(wire, field, protowire.BytesType), text)
}

func appendNewID(wire []byte, field protowire.Number) []byte {
	var id [16]byte
	rand.Read(id[:])
	wire = protowire.AppendVarint(protowire.AppendTag(wire, field, protowire.BytesType), uint64(hex.EncodedLen(len(id))))
	return hex.AppendEncode(wire, id[:])
}
