package timeout

import (
	"context"
	"net/http"
	"time"

	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/storage"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/widgets/v9"
)

func usedHere(ctx context.Context, other *widgets.Service) {
	svc, _ := compute.NewService(ctx, option.WithHTTPClient(&http.Client{Timeout: time.Minute}))
	svc.Disks.Insert("a").Do() // want `may use an http.Client that has a Timeout \(timeout.go:16\).*HandBackAfter`
	svc.Disks.Get("a").Do()
	other.Widgets.Create().Do()
}

func timed() *http.Client {
	hc := new(http.Client)
	hc.Timeout = time.Minute
	return hc
}

func usedElsewhere(ctx context.Context) (*redis.Client, error) {
	return redis.NewRESTClient(ctx, option.WithHTTPClient(timed())) // want `^option.WithHTTPClient gives an http.Client that has a Timeout`
}

func noTimeout(ctx context.Context) (*redis.Client, error) {
	_ = &http.Client{Timeout: time.Minute}
	return redis.NewRESTClient(ctx, option.WithHTTPClient(&http.Client{Timeout: 0}))
}

func noOperations(ctx context.Context) (*storage.Client, error) {
	return storage.NewClient(ctx, option.WithHTTPClient(timed()))
}
