package golangci_test

import (
	"strings"
	"testing"

	"github.com/golangci/plugin-module-register/register"

	"github.com/gcpsettle/gcpsettle/settlevet"
	_ "github.com/gcpsettle/gcpsettle/settlevet/golangci"
)

func TestSettingsChooseTheRules(t *testing.T) {
	newPlugin, err := register.GetPlugin("settlevet")
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		settings any
		want     int
	}{
		{nil, len(settlevet.Default())},
		{map[string]any{"adopt": true}, len(settlevet.Default()) + len(settlevet.Adopt())},
	} {
		plugin, err := newPlugin(test.settings)
		if err != nil {
			t.Fatal(err)
		}
		rules, err := plugin.BuildAnalyzers()
		if err != nil || len(rules) != test.want {
			t.Errorf("with %v, got %d rules and %v, want %d", test.settings, len(rules), err, test.want)
		}
	}
	if _, err := newPlugin(map[string]any{"adpot": true}); err == nil || !strings.Contains(err.Error(), "adpot") {
		t.Errorf("a misspelt setting gave %v", err)
	}
}
