package main

import (
	"context"
	"flag"
	"log"
	"os"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/gcpsettle/gcpsettle/examples/terraform/internal/sandbox"
)

// plugins is the directory of the built provider.
var plugins string

func TestMain(m *testing.M) {
	// The tests mostly wait, so by default more of them run at once than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	var err error
	if plugins, err = os.MkdirTemp("", "gke-provider"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(plugins) }()

	if _, err := sandbox.FindTofu(); err == nil {
		var flags []string
		if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			flags = []string{"-race"}
		}
		if err := sandbox.BuildProvider(context.Background(), plugins, flags...); err != nil {
			log.Panic(err)
		}
	}
	m.Run()
}

func needTofu(t *testing.T) string {
	t.Helper()
	tofu, err := sandbox.FindTofu()
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return tofu
}
