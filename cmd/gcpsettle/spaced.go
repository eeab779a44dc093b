package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// maxValueWords is enough for "1 day 2 hours and 30 minutes".
const maxValueWords = 8

// joinSpacedValues makes one argument of a duration or a rate that was typed with spaces
// and no quotes. Otherwise "run --follow 1h 30m -- tofu" would look for a program named 30m.
func joinSpacedValues(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil || len(args) == 0 || args[0] != cmd.Name() {
		return args
	}
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		if !strings.HasPrefix(args[i], "-") && cmd.Name() == "run" {
			break // The rest is the command's.
		}
		name, value, attached := strings.Cut(args[i], "=")
		flag := cmd.Flags().Lookup(strings.TrimPrefix(name, "--"))
		if flag == nil || !strings.HasPrefix(name, "--") || flag.NoOptDefVal != "" {
			continue
		}
		if !attached && i+1 < len(args) {
			i++
			value = args[i]
		}
		end := i + 1 + furtherWords(flag.Value, value, args[i+1:])
		args = slices.Concat(args[:i], []string{strings.Join(args[i:end], " ")}, args[end:])
	}
	return args
}

// furtherWords returns how many of the words that follow a flag's value belong to it.
func furtherWords(of pflag.Value, value string, following []string) int {
	var trial pflag.Value
	switch of.(type) {
	case *durationFlag:
		trial = new(durationFlag)
	case *rateFlag:
		trial = new(rateFlag)
	}
	// Zero needs no unit, so in "--follow 0 w" the w is a program.
	if trial == nil || value == "0" {
		return 0
	}
	for n := min(len(following), maxValueWords-1); n > 0; n-- {
		if following[n-1] != "" && trial.Set(value+" "+strings.Join(following[:n], " ")) == nil {
			return n
		}
	}
	return 0
}
