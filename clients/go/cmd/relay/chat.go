package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

const (
	defaultOutputTokens = 8192
	maxCount            = 1 << 24
	bytesPerToken       = 4
	attachmentBytes     = 1000 * bytesPerToken
)

var limitFields = []string{"max_completion_tokens", "max_tokens"}

// chat is a caller's request. Its fields stay raw, so that the provider gets them as they came.
type chat struct {
	fields       map[string]json.RawMessage
	model        string
	stream       bool
	wantsUsage   bool
	choices      int64
	inputTokens  int64
	outputTokens int64 // For each choice.
}

func parseChat(body []byte) (*chat, error) {
	c := &chat{choices: 1, outputTokens: defaultOutputTokens}
	if json.Unmarshal(body, &c.fields) != nil {
		return nil, errors.New("the body must be a JSON object")
	}
	var messages []any
	var options struct {
		IncludeUsage bool `json:"include_usage"`
	}
	err := errors.Join(
		c.read("model", &c.model), c.read("messages", &messages), c.read("stream", &c.stream),
		c.read("stream_options", &options), c.readCount("n", &c.choices),
		c.readCount("max_tokens", &c.outputTokens), c.readCount("max_completion_tokens", &c.outputTokens),
	)
	if err == nil && (c.model == "" || messages == nil) {
		err = errors.New("model and messages are required")
	}
	c.wantsUsage = options.IncludeUsage
	c.inputTokens = tokens(textBytes(messages) + len(c.fields["tools"]))
	return c, err
}

func (c *chat) read(name string, into any) error {
	if raw, given := c.fields[name]; given && json.Unmarshal(raw, into) != nil {
		return fmt.Errorf("%s has the wrong type", name)
	}
	return nil
}

func (c *chat) readCount(name string, into *int64) error {
	if c.read(name, into) != nil || *into < 1 || *into > maxCount {
		return fmt.Errorf("%s must be a whole number from 1 to %d", name, maxCount)
	}
	return nil
}

// bodyFor is the request to the provider, with the output limit that the hold covers.
func (c *chat) bodyFor(model string, outputTokens int64) ([]byte, error) {
	body := map[string]any{}
	for name, raw := range c.fields {
		body[name] = raw
	}
	limits := map[string]any{}
	for _, name := range limitFields {
		if _, given := c.fields[name]; given {
			limits[name] = outputTokens
		}
	}
	if len(limits) == 0 {
		limits[limitFields[0]] = outputTokens
	}
	maps.Copy(body, limits)
	body["model"] = model
	if c.stream {
		body["stream_options"] = map[string]bool{"include_usage": true}
	}
	return json.Marshal(body)
}

func tokens(bytes int) int64 { return int64((bytes + bytesPerToken - 1) / bytesPerToken) }

// textBytes measures the strings in decoded JSON. An attachment counts as a fixed amount, whatever its encoding's size.
func textBytes(value any) (total int) {
	switch value := value.(type) {
	case string:
		return len(value)
	case []any:
		for _, item := range value {
			total += textBytes(item)
		}
	case map[string]any:
		if kind := value["type"]; kind == "image_url" || kind == "input_audio" || kind == "file" {
			return attachmentBytes
		}
		for _, item := range value {
			total += textBytes(item)
		}
	}
	return total
}
