package waitarg

import "strings"

// What comes along when a link, token or name is copied from JSON, a sentence or a
// chat. None of them can begin or end with any of it.
const (
	quotes  = "\ufeff\u200b\"'`‘’“”«»*"
	opening = quotes + "<([{"
	closing = quotes + ">)]},;:!?"
)

// words returns the links, tokens and names on a line, without what surrounds them.
func words(line string) (found []string) {
	for field := range strings.FieldsSeq(line) {
		// Markdown may give a link as its own text.
		if text, target, ok := strings.Cut(field, "]("); ok && bare(text) == bare(target) {
			field = target
		}
		parts := []string{field}
		if !strings.Contains(field, "?") { // A query may hold commas.
			parts = strings.FieldsFunc(field, func(r rune) bool { return r == ',' || r == ';' })
		}
		for _, part := range parts {
			if word := bare(part); word != "" {
				found = append(found, word)
			}
		}
	}
	return found
}

func bare(word string) string {
	word = strings.TrimRight(strings.TrimLeft(word, opening), closing)
	if !isShortened(word) {
		word = strings.TrimRight(word, closing+".")
	}
	name, query, hasQuery := strings.Cut(word, "?")
	name = strings.TrimRight(name, closing+"/")
	if hasQuery {
		return name + "?" + query
	}
	return name
}

// isShortened tells an ellipsis from a full stop. What is left of a numbered
// operation could name another.
func isShortened(word string) bool {
	return strings.Contains(word, "…") || strings.HasSuffix(word, "..")
}
