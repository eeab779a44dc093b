package latelimit

import (
	"context"
	"time"

	"cloud"
	redis "cloud.google.com/go/redis/apiv1"
	"github.com/gcpsettle/gcpsettle/transport"
)

var client *redis.Client

func onContext(ctx context.Context) {
	op, _ := client.Create(ctx, "a") // want `outside the time limit of its wait \(latelimit.go:16\).*transport.WaitLimit`
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	op.Wait(ctx)
}

func onChannel(disks cloud.Disks, limit time.Duration) {
	done := disks.Begin("a") // want `^disks.Begin is outside the time limit`
	select {
	case <-done:
	case <-time.After(limit):
	}
}

func onOwnChannel() {
	op, _ := cloud.Insert("a") // want `outside the time limit`
	done := make(chan error, 1)
	go func() { done <- cloud.Wait(op) }()
	select {
	case <-done:
	case <-time.After(time.Minute):
	}
}

func inHelper() error {
	op, _ := cloud.Insert("a") // want `outside the time limit`
	return cloud.WaitAnHour(op)
}

func timerBeforeLoop() {
	op, _ := cloud.Insert("a") // want `outside the time limit`
	limit := time.NewTimer(time.Hour)
	for op.Status != "DONE" {
		select {
		case <-time.After(time.Second):
		case <-limit.C:
			return
		}
		op, _ = cloud.Service.ZoneOperations.Get(op.Name).Do()
	}
}

func clockBeforeLoop() {
	op, _ := cloud.Insert("a") // want `outside the time limit`
	for began := time.Now(); op.Status != "DONE" && time.Since(began) < time.Hour; {
		op, _ = cloud.Service.ZoneOperations.Get(op.Name).Do()
	}
}

func limitFirst(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	op, _ := client.Create(ctx, "a")
	op.Wait(ctx)
}

func noLimit(disks cloud.Disks) error {
	<-disks.Begin("a")
	op, _ := cloud.Insert("a")
	return cloud.Wait(op)
}

func onlyPausesAndLimitsEachPoll(ctx context.Context) {
	op, _ := cloud.Insert("a")
	for began := time.Now(); op.Status != "DONE"; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if time.Since(began) > time.Minute {
			println("slow")
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		op, _ = cloud.Service.ZoneOperations.Get(op.Name).Context(ctx).Do()
		cancel()
	}
}

func cured(ctx context.Context) error {
	ctx = transport.WithCallOptions(ctx, transport.WaitLimit(time.Hour))
	op, _ := cloud.Service.Disks.Insert("a").Context(ctx).Do()
	return cloud.WaitAnHour(op)
}
