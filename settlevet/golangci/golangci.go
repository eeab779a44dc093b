// Package golangci registers settlevet as a module plugin of golangci-lint. Name it in
// .custom-gcl.yml, and build with "golangci-lint custom":
//
//	version: v2.12.2
//	plugins:
//	  - module: github.com/gcpsettle/gcpsettle/settlevet
//	    import: github.com/gcpsettle/gcpsettle/settlevet/golangci
//	    version: latest
//
// Then turn it on in .golangci.yml. Its one setting, adopt, is the command's -adopt.
//
//	linters:
//	  enable: [settlevet]
//	  settings:
//	    custom:
//	      settlevet:
//	        type: module
//	        settings: {adopt: false}
package golangci

import (
	"fmt"

	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	"github.com/gcpsettle/gcpsettle/settlevet"
)

func init() { register.Plugin("settlevet", newPlugin) }

type plugin struct {
	Adopt bool `json:"adopt"`
}

func newPlugin(settings any) (register.LinterPlugin, error) {
	p, err := register.DecodeSettings[plugin](settings)
	if err != nil {
		return nil, fmt.Errorf("settlevet has one setting, adopt, which is true or false: %w", err)
	}
	return p, nil
}

func (p plugin) BuildAnalyzers() ([]*analysis.Analyzer, error) {
	if p.Adopt {
		return append(settlevet.Default(), settlevet.Adopt()...), nil
	}
	return settlevet.Default(), nil
}

func (plugin) GetLoadMode() string { return register.LoadModeTypesInfo }
