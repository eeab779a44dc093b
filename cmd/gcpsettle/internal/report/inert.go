package report

import "regexp"

// commandStart finds the end of "##[", which GitHub's runner takes for a command anywhere in
// a line of output. Its search passes over characters that it cannot see, such as U+200B.
var commandStart = regexp.MustCompile(`(#[^ -~]*)\[`)

// Inert returns a line of text in which no workflow command of the older form can start.
func Inert(line string) string { return commandStart.ReplaceAllString(line, "$1 [") }

// inertJSON is Inert for JSON, whose meaning it keeps.
func inertJSON(text []byte) []byte { return commandStart.ReplaceAll(text, []byte(`$1\u005b`)) }
