package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// storeVariable stands in for --redis, since ps shows a flag to every user.
const storeVariable = "GCPSETTLE_REDIS"

// proxyFlags are those that run and serve share.
type proxyFlags struct {
	follow, maxDelay        durationFlag
	hold, strict, verbose   bool
	rate                    rateFlag
	redis, report, upstream string
}

func (f *proxyFlags) addTo(cmd *cobra.Command) {
	f.follow = durationFlag(10 * time.Minute)
	set := cmd.Flags()
	set.Var(&f.follow, "follow", "how long to follow unfinished operations at the end; 0 sends no poll at all")
	set.Var(&f.maxDelay, "max-delay", "how long any call may be queued and resent (default 100s for a change, 25s for one to GKE, 4m30s for a read or gRPC); not for Terraform")
	set.BoolVar(&f.hold, "hold", false, "answer a call only when its operation has ended; not for Terraform or kops")
	set.Var(&f.rate, "rate", "a fixed rate for each quota bucket, such as 20/s or 600/m")
	set.StringVar(&f.redis, "redis", "", "share buckets through the Redis or Valkey at this `URL` (default $"+storeVariable+")")
	set.StringVar(&f.report, "report", "", "write the report to this `FILE` as JSON; - is stdout")
	set.BoolVar(&f.strict, "strict", false, "fail if any operation failed or is unfinished, seen or not, or a refused call never succeeded")
	set.StringVar(&f.upstream, "upstream", "", "send the intercepted Google traffic to this `URL`, such as the fake's")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "print each request to Google, and each wait and resend")
	cmd.SetFlagErrorFunc(proxyFlagError)
	noFileCompletion(cmd, "follow", "max-delay", "rate", "redis", "upstream")
}

func (f *proxyFlags) check(cmd *cobra.Command) error {
	if cmd.Flag("max-delay").Changed && f.maxDelay == 0 {
		return usageError(cmd, errors.New("--max-delay must be above zero"))
	}
	return checkValues(cmd, "upstream", "redis", "report")
}

// checkValues catches an unset variable in a script, which must not send a test's traffic to Google, or use up --strict.
func checkValues(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return usageError(cmd, fmt.Errorf("--%s is empty", name))
		} else if strings.HasPrefix(flag.Value.String(), "--") {
			return usageError(cmd, fmt.Errorf("--%s needs a value, and is followed by a word that starts with --", name))
		}
	}
	return nil
}

// store returns the shared store's URL, which is empty if there is none, and where it comes from.
func (f *proxyFlags) store() (source, address string) {
	if f.redis != "" {
		return "--redis", f.redis
	}
	return storeVariable, strings.TrimSpace(os.Getenv(storeVariable))
}

// proxyFlagError answers wait's flag with the one that the proxy has for the purpose.
func proxyFlagError(cmd *cobra.Command, err error) error {
	var unknown *pflag.NotExistError
	if errors.As(err, &unknown) && unknown.GetSpecifiedName() == "endpoint" {
		err = errors.New("--endpoint is a flag of wait; to send the command's calls to another server, write --upstream URL")
	}
	return usageError(cmd, err)
}

func noFileCompletion(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
	}
}
