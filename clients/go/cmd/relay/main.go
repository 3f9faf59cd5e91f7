// Relay serves OpenAI-style chat completions from a provider, and bills them through quotad.
//
//	QUOTAD_TOKEN_FILE=gateway.token PROVIDER_API_KEY=... relay relay.json
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"quotad/billing"
)

// How long a stopping relay waits for requests, and then for charges.
const drainTime = 20 * time.Second

type settings struct {
	Listen           string              `json:"listen"`
	Upstream         string              `json:"upstream"`
	Keys             map[string]string   `json:"keys"`
	Fallbacks        map[string][]string `json:"fallbacks"`
	BillingTimeoutMs int                 `json:"billing_timeout_ms"`
}

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "relay:", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 2 {
		return errors.New("give one argument, the settings file")
	}
	settings, err := readSettings(os.Args[1])
	if err != nil {
		return fmt.Errorf("%s: %w", os.Args[1], err)
	}
	config, err := billing.ConfigFromEnv()
	if err != nil {
		return err
	}
	config.Timeout = time.Duration(settings.BillingTimeoutMs) * time.Millisecond
	quota, err := billing.New(config)
	if err != nil {
		return err
	}
	serving, cutShort := context.WithCancel(context.Background())
	defer cutShort()
	chat := &relay{quota, settings, os.Getenv("PROVIDER_API_KEY"), serving, map[[sha256.Size]byte]string{}}
	for key, account := range settings.Keys {
		chat.accounts[sha256.Sum256([]byte("Bearer "+key))] = account
	}
	err = serve(settings.Listen, chat, cutShort)
	closing, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	return errors.Join(err, quota.Close(closing))
}

func readSettings(path string) (settings, error) {
	read := settings{Listen: "127.0.0.1:8080"}
	text, err := os.ReadFile(path)
	if err != nil {
		return read, err
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&read); err != nil {
		return read, err
	}
	if read.Upstream == "" || read.Keys == nil {
		return read, errors.New("upstream and keys are required")
	}
	if parsed, err := url.Parse(read.Upstream); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return read, errors.New("upstream must be an http or https URL")
	}
	return read, nil
}

// serve returns after SIGTERM or Ctrl-C, once every request has settled or begun to.
func serve(address string, chat *relay, cutShort func()) error {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("POST /v1/chat/completions", chat)
	server := &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       5 * time.Minute,
		IdleTimeout:       time.Minute,
		BaseContext:       func(net.Listener) context.Context { return chat.serving },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Printf("listening on http://%s/v1\n", listener.Addr())
	select {
	case err = <-failed:
	case <-stopping.Done():
	}
	time.AfterFunc(drainTime, cutShort)
	return errors.Join(err, server.Shutdown(context.Background()))
}
