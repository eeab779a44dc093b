package provider

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/hashicorp/terraform-plugin-framework/types"
	"golang.org/x/oauth2"
	"google.golang.org/api/container/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// A client is Google's own GKE client on top of gcpsettle. All resources share
// one, and so share what it learns about quotas.
type client struct {
	pools      *container.ProjectsLocationsClustersNodePoolsService
	operations *container.ProjectsLocationsOperationsService
	watcher    opwatch.Watcher
}

func newClient(ctx context.Context, endpoint, token string, logger *slog.Logger) (*client, error) {
	var credentials []option.ClientOption
	if token != "" {
		credentials = append(credentials, option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})))
	}
	hc, err := transport.NewClient(ctx, transport.WithClientOptions(credentials...), transport.WithLogger(logger))
	if err != nil {
		return nil, err
	}
	svc, err := container.NewService(ctx, option.WithHTTPClient(hc), option.WithEndpoint(endpoint))
	if err != nil {
		return nil, err
	}
	return &client{
		pools:      svc.Projects.Locations.Clusters.NodePools,
		operations: svc.Projects.Locations.Operations,
		watcher:    opwatch.Watcher{Transport: hc.Transport, Endpoint: endpoint},
	}, nil
}

// A mutation is one of the client's calls that start an operation.
type mutation func(context.Context) (*container.Operation, error)

// mutate makes a call, and notes its operation's token in p as soon as there is
// one: after an interrupt, Google's client returns only the context's error.
//
// A failed operation comes back as an *opwatch.FailedError. As the
// *googleapi.Error that it arrives in, it could pass for a refusal or for "already
// gone", since it may have the status 400, 403, 404 or 409.
func mutate(ctx context.Context, p *pool, call mutation) error {
	op, err := call(transport.WithCallOptions(ctx, transport.OnStart(func(op opwatch.Operation) {
		p.ResumeToken = types.StringValue(op.Token())
	})))
	if failed, ok := opwatch.FailedOperation(err); ok {
		p.ResumeToken = types.StringNull()
		return &opwatch.FailedError{Operation: failed}
	}
	// The transport passes on an answer that is no operation, such as a proxy's.
	if err == nil && op.Status != "DONE" {
		return errors.New("the answer was not a GKE operation, so the outcome is unknown")
	}
	return err
}

// statusCanceled is Google's status for a request that was given up midway.
const statusCanceled = 499

// isRefusal reports whether an error from mutate proves that nothing has changed.
// A 5xx, a timeout or a broken connection proves nothing.
func isRefusal(err error) bool {
	if apiErr, ok := errors.AsType[*googleapi.Error](err); ok {
		return apiErr.Code/100 == 4 && apiErr.Code != http.StatusRequestTimeout && apiErr.Code != statusCanceled
	}
	return is[*transport.NotSentError](err)
}

// isNotFound reports whether GKE says that the pool does not exist. A 404 that is
// not in Google's format, and so has no message, comes from something else.
func isNotFound(err error) bool {
	apiErr, ok := errors.AsType[*googleapi.Error](err)
	return ok && apiErr.Code == http.StatusNotFound && apiErr.Message != ""
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
