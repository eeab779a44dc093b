package trust

import (
	"strings"
	"testing"
)

func TestGoIsToldToReadTheBundle(t *testing.T) {
	for _, tt := range []struct{ goos, own, want string }{
		{"darwin", "", "GODEBUG=x509sslcertoverrideplatform=1"},
		{"windows", "http2client=0,netdns=go", "GODEBUG=http2client=0,netdns=go,x509sslcertoverrideplatform=1"},
		{"darwin", "netdns=go,x509sslcertoverrideplatform=0", ""},
		{"linux", "netdns=go", ""},
	} {
		if got := strings.Join(GoEnv(tt.goos, func(string) string { return tt.own }), " "); got != tt.want {
			t.Errorf("%q on %s: got %q, want %q", tt.own, tt.goos, got, tt.want)
		}
	}
}

func TestOnlyAGoThatIgnoresTheBundleIsWarnedOf(t *testing.T) {
	for _, tt := range []struct{ builtWith, settings, want string }{
		{"go1.26.8", "", "built with go1.26,"},
		{"go1.9", "", "built with go1.9,"},
		{"go1.25.1 X:jsonv2", "x509sslcertoverrideplatform=1", "built with go1.25,"},
		{"go1.27rc1", "", ""},
		{"go1.27.0", "netdns=go", ""},
		{"devel go1.28-0a1b2c", "", ""},
		{"go1.27.0", "x509sslcertoverrideplatform=0", "your GODEBUG"},
		{"go1.27.0", "x509sslcertoverrideplatform=0,x509sslcertoverrideplatform=1", ""},
	} {
		if got := whyDistrusts(tt.builtWith, tt.settings); !strings.Contains(got, tt.want) || tt.want == "" && got != "" {
			t.Errorf("%s with %q: got %q, want %q", tt.builtWith, tt.settings, got, tt.want)
		}
	}
}
