// Driver lets tests/contract work the client. gateways.py there describes the commands.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"quotad/billing"
	"quotad/gen/quotadv1"
)

type command struct {
	N, TimeoutMs                            int
	Do, Client, Hold, Address, Token, Spool string
	Request                                 json.RawMessage
}

var clients, holds sync.Map

func main() {
	var printing sync.Mutex
	for input := json.NewDecoder(os.Stdin); ; {
		var next command
		if input.Decode(&next) != nil {
			return
		}
		go func() {
			answer := describe(run(next))
			answer["n"] = next.N
			printing.Lock()
			defer printing.Unlock()
			json.NewEncoder(os.Stdout).Encode(answer)
		}()
	}
}

func run(c command) (proto.Message, error) {
	ctx, timeout := context.Background(), time.Duration(c.TimeoutMs)*time.Millisecond
	client, hold := find[*billing.Client](&clients, c.Client), find[*billing.Reservation](&holds, c.Hold)
	switch c.Do {
	case "open":
		config := billing.Config{Addresses: strings.Split(c.Address, ","), Token: c.Token, Spool: c.Spool, Timeout: timeout}
		client, err := billing.New(config)
		clients.Store(c.Client, client)
		return nil, err
	case "reserve":
		hold, err := client.Reserve(ctx, parse(c, &quotadv1.ReserveRequest{}))
		if err != nil {
			return nil, err
		}
		holds.Store(hold.ReservationId, hold)
		return hold.ReserveResponse, nil
	case "extend":
		return hold.Extend(ctx, parse(c, &quotadv1.ExtendRequest{}))
	case "commit":
		return hold.Commit(parse(c, &quotadv1.CommitRequest{}))
	case "release":
		return nil, hold.Release()
	case "charge":
		return client.Charge(parse(c, &quotadv1.ChargeRequest{}))
	case "quote":
		return client.Quote(ctx, parse(c, &quotadv1.QuoteRequest{}))
	case "balance":
		return client.GetBalance(ctx, parse(c, &quotadv1.GetBalanceRequest{}))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return nil, client.Close(ctx)
}

func find[T any](in *sync.Map, name string) T {
	value, _ := in.Load(name)
	found, _ := value.(T)
	return found
}

func parse[Request proto.Message](c command, request Request) Request {
	if err := protojson.Unmarshal(c.Request, request); err != nil {
		panic(err)
	}
	return request
}

func describe(reply proto.Message, err error) map[string]any {
	switch {
	case err == nil:
		text, _ := protojson.Marshal(reply)
		return map[string]any{"reply": json.RawMessage(text)}
	case errors.Is(err, billing.ErrPending):
		return map[string]any{"error": "pending"}
	case errors.Is(err, billing.ErrUnavailable):
		return map[string]any{"error": "unavailable"}
	case billing.Reason(err) != "":
		return map[string]any{"error": billing.Reason(err)}
	}
	return map[string]any{"error": err.Error()}
}
