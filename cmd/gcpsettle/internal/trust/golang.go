package trust

import (
	"debug/buildinfo"
	"go/version"
	"regexp"
	"strings"
)

// On macOS and Windows, Go asks the system to check certificates. Since Go 1.27 this
// setting makes it read SSL_CERT_FILE instead. It is off by default in a program
// whose go.mod names an older Go, and Go ignores a setting that it does not know.
const (
	overrideSetting = "x509sslcertoverrideplatform"
	overrideSince   = "go1.27"
)

func hasOwnVerifier(goos string) bool { return goos == "darwin" || goos == "windows" }

// GoEnv returns the variables, as NAME=VALUE, that Go programs need on that
// system in order to read the bundles. The user's own settings stand.
func GoEnv(goos string, getenv func(string) string) []string {
	settings := getenv("GODEBUG")
	if _, chosen := overrideIn(settings); chosen || !hasOwnVerifier(goos) {
		return nil
	}
	return []string{"GODEBUG=" + strings.TrimPrefix(settings+","+overrideSetting+"=1", ",")}
}

// overrideIn returns the setting's last value, which is the one that counts.
func overrideIn(settings string) (value string, found bool) {
	for setting := range strings.SplitSeq(settings, ",") {
		if v, ok := strings.CutPrefix(setting, overrideSetting+"="); ok {
			value, found = v, true
		}
	}
	return value, found
}

// WhyGoDistrusts says why the program at path will not read the bundles, and what
// to do. It returns "" unless that is a Go program which will not.
func WhyGoDistrusts(goos, path string, getenv func(string) string) string {
	if !hasOwnVerifier(goos) {
		return ""
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return ""
	}
	return whyDistrusts(info.GoVersion, getenv("GODEBUG"))
}

// goRelease finds the release in "go1.27rc1", "go1.26.8 X:jsonv2" or "devel go1.28-0a1b2c".
var goRelease = regexp.MustCompile(`go1\.\d+`)

func whyDistrusts(builtWith, settings string) string {
	if release := goRelease.FindString(builtWith); release != "" && version.Compare(release, overrideSince) < 0 {
		return "it was built with " + release + ", and on this system that Go ignores the CA variables;" +
			" use a build by " + overrideSince + " or later, or run both in a Linux container"
	}
	if value, _ := overrideIn(settings); value == "0" {
		return "your GODEBUG makes Go ignore the CA variables; take " + overrideSetting + "=0 out of it"
	}
	return ""
}
