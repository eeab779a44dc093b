package redact_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/gcpsettle/gcpsettle/internal/redact"
)

func TestCredentialsAreMasked(t *testing.T) {
	req := redact.Request{Query: "key=SECRET%2F1", Header: map[string][]string{"Authorization": {"Bearer SECRET-2"}}}
	for _, text := range []string{
		"SECRET/1 end", "SECRET%2F1 end", "SECRET-2 end", // the request's own
		`Get "https://x/?a=1&key=SECRET3": end`, "'api_key:SECRET4' end", "Bearer SECRET5 end",
		"ya29.SECRET6 end", "AIzaSECRET7_aaaaaaaaaaaaaaaaaaaa end",
	} {
		err := redact.Error(fmt.Errorf("%s%.0w", text, io.EOF), redact.Request{}, req)
		if got := err.Error(); strings.Contains(got, "SECRET") || !strings.HasSuffix(got, " end") || !errors.Is(err, io.EOF) {
			t.Errorf("%q became %q", text, got)
		}
	}
}
