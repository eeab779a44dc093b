// Gcpsettle gives programs that cannot be recompiled, such as kops, Terraform and
// gcloud, the protection of package transport.
//
// Usage:
//
//	gcpsettle run [flags] -- COMMAND [ARG...]
//	gcpsettle serve --env-file FILE [flags]
//	gcpsettle health --env-file FILE
//	gcpsettle wait [flags] OPERATION-OR-FILE...
//	gcpsettle fake [flags]
//	gcpsettle version
//
// The manual is docs/command.md, and each subcommand has --help.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/child"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/notice"
)

// The exit codes for gcpsettle's own trouble are those of env(1) and timeout(1).
const (
	exitTrouble    = 125
	exitCannotExec = 126
	exitNotFound   = 127
)

// An exit is an error that chooses how the process ends.
type exit struct {
	code   int
	signal syscall.Signal // to die of, if not zero
	cause  error          // to print, if not nil
}

func (e *exit) Error() string { return fmt.Sprintf("exit status %d", e.code) }

func main() {
	stderr := notice.NewPrinter(os.Stderr)
	root := newRoot(stderr)
	root.SetArgs(joinSpacedValues(root, os.Args[1:]))
	err := root.Execute()
	if err == nil {
		return
	}
	var end *exit
	ok := errors.As(err, &end)
	if !ok {
		end = &exit{code: exitTrouble, cause: err}
	}
	if end.cause != nil {
		stderr.Print(end.cause.Error())
	}
	child.Raise(end.signal)
	os.Exit(end.code)
}

func newRoot(stderr *notice.Printer) *cobra.Command {
	root := &cobra.Command{
		Use:   "gcpsettle",
		Short: "Outlast Google Cloud's quota refusals, and catch operations that fail unseen",
		Example: `  gcpsettle run -- tofu apply
  gcpsettle serve --env-file gcpsettle.env &
  gcpsettle wait https://www.googleapis.com/compute/v1/projects/P/zones/Z/operations/NAME
  gcpsettle fake --scenario stockout`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.ArbitraryArgs,
		RunE:          choose("run, serve, wait or fake"),
	}
	root.Flags().BoolP("version", "v", false, "print the version")
	root.SetVersionTemplate("gcpsettle {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(newRun(stderr), newServe(stderr), newHealth(), newWait(stderr), newFake(), newVersion())
	// Cobra answers an unknown shell with help on stdout, which a shell would then run.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil && completion != root {
		completion.Args, completion.RunE = cobra.ArbitraryArgs, choose("bash, zsh, fish or powershell")
	}
	return root
}

// choose is what a command does when none of its subcommands is named.
func choose(choices string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(cmd, fmt.Errorf("unknown command %q; choose %s", args[0], choices))
		}
		return usageError(cmd, errors.New("choose "+choices))
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, errors.New("version takes no arguments"))
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "gcpsettle", version())
			return err
		},
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return "devel"
}
