package settlevet

import (
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gcpsettle/gcpsettle/settlevet/internal/flow"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/google"
	"github.com/gcpsettle/gcpsettle/settlevet/internal/operations"
)

// Wiring reports options that silently do not do what they seem to: transport.GRPC on a
// REST client or beside option.WithGRPCConn, and option.WithHTTPClient on a Cloud Storage
// client that lacks the HTTP client's credentials.
var Wiring = rule("wiring", "report client options that silently do nothing", checkWiring)

func checkWiring(c *checker) {
	for _, client := range c.constructors() {
		name := flow.Callee(client.call).Pkg().Name() + "." + flow.CalleeName(client.call)
		if grpc := client.option(operations.Transport, "GRPC"); grpc != nil {
			conn := client.option(optionPackage, "WithGRPCConn")
			switch {
			case isREST(client):
				c.report(grpc, "does nothing for %s, which makes a REST client: give that option.WithHTTPClient and a client from transport.NewClient", name)
			case conn != nil && (flow.Reaches(conn, grpc) || flow.Reaches(grpc, conn)):
				c.report(grpc, "does nothing beside option.WithGRPCConn: dial that connection with transport.UnaryClientInterceptor")
			}
		}
		option := client.option(optionPackage, "WithHTTPClient")
		if option != nil && flow.IsCallTo(client.call, "cloud.google.com/go/storage", "NewClient") &&
			client.lackCredentials() && !hasDefaultCredentials(option.Call.Args[0]) {
			c.report(option, "is given to %s without credentials, so Storage signs URLs as your default account: give it the HTTP client's credentials too", name)
		}
	}
}

// isREST reports whether the client is one of google.golang.org/api, says REST in its
// constructor's name, or is written by hand over the former, as Storage's and BigQuery's are.
func isREST(client constructor) bool {
	name := flow.CalleeName(client.call)
	if isService(client.result()) || strings.Contains(name, "REST") {
		return true
	}
	fields, ok := google.TypeName(client.result()).Type().Underlying().(*types.Struct)
	return ok && !strings.Contains(name, "GRPC") &&
		slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool { return isService(field.Type()) })
}

func isService(t types.Type) bool {
	name := google.TypeName(t)
	return name != nil && strings.HasSuffix(name.Name(), "Service") && strings.HasPrefix(name.Pkg().Path(), "google.golang.org/api/")
}

var credentialsOption = regexp.MustCompile(`Credentials|TokenSource|ServiceAccount|WithoutAuthentication|APIKey`)

// lackCredentials reports whether all the options are known, and none says who the caller is.
func (o options) lackCredentials() bool {
	return o.complete && !slices.ContainsFunc(o.makers, func(maker *ssa.Call) bool {
		if flow.IsCallTo(maker, operations.Transport, "WithClientOptions", "Shared") {
			return !optionsOf(maker).lackCredentials()
		}
		return credentialsOption.MatchString(flow.CalleeName(maker))
	})
}

// hasDefaultCredentials reports whether an http.Client is known to use the default
// account, which Storage finds by itself.
func hasDefaultCredentials(client ssa.Value) bool {
	return !slices.ContainsFunc(flow.Origins(client), func(origin ssa.Value) bool {
		if flow.IsCallTo(origin, operations.Transport, "NewClient") || flow.IsCallTo(origin, "google.golang.org/api/transport/http", "NewClient") {
			return !optionsOf(origin.(*ssa.Call)).lackCredentials()
		}
		return !flow.IsCallTo(origin, "golang.org/x/oauth2/google", "DefaultClient")
	})
}
