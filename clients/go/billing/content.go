package billing

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// What is kept of a provider's JSON. The Python and Node clients have the same rule. Within a usage object, everything
// is. Elsewhere, text is kept only under a key that prices depend on, and lists and objects of content are dropped.
var (
	pricedText = regexp.MustCompile(
		`(?i)(type|status|model|version|tier|ttl|category|reason|quality|size|resolution|geo|speed|modality|used|tokens|count|ticks)$`)
	contentKeys = []string{"args", "embedding", "input", "logprobs", "logprobsResult", "segments", "values", "words"}
)

// withoutContent keeps nothing of text that is not JSON, which cannot be billed and may be anything.
func withoutContent(text string) string {
	var document any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&document) != nil {
		return ""
	}
	kept, _ := json.Marshal(strip(document, "", map[string]string{}))
	return string(kept)
}

// strip turns other text into a number, which is the same for the same text: Gemini's searches count if they differ.
func strip(value any, key string, texts map[string]string) any {
	if strings.Contains(strings.ToLower(key), "usage") {
		return value
	}
	switch value := value.(type) {
	case string:
		if value != "" && !pricedText.MatchString(key) {
			if texts[value] == "" {
				texts[value] = fmt.Sprint("#", len(texts))
			}
			return texts[value]
		}
	case []any:
		for index, item := range value {
			value[index] = strip(item, key, texts)
		}
	case map[string]any:
		for name, item := range value {
			_, isList := item.([]any)
			_, isObject := item.(map[string]any)
			if (isList || isObject) && slices.Contains(contentKeys, name) {
				delete(value, name)
			} else {
				value[name] = strip(item, name, texts)
			}
		}
	}
	return value
}
