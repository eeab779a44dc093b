package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/gcpsettle/gcpsettle/opwatch"
	"github.com/gcpsettle/gcpsettle/transport"
)

// live brings a cluster up in a real project, and tears it down whatever happens.
func (p *program) live(ctx context.Context, project, zone string) error {
	announce := transport.OnStart(func(op opwatch.Operation) { p.printf("  %s %s\n", op.Type, op.Target) })
	client, err := p.connect(ctx, append(p.options, announce)...)
	if err != nil {
		return err
	}
	// A random name keeps the teardown away from all that this run did not make.
	c, err := newCluster(ctx, client, project, zone, "gcpsettle-"+strings.ToLower(rand.Text()[:8]))
	if err != nil {
		return err
	}
	if !p.confirm(c) {
		p.printf("Nothing was created.\n")
		return nil
	}
	if _, err := c.list(ctx); err != nil {
		return fmt.Errorf("nothing was created, since it could not be torn down: %w", err)
	}

	interruptible, stop := p.interrupt(ctx)
	defer stop()
	p.printf("Bringing up. Ctrl-C tears down after the call in hand; a second quits at once.\n")
	upErr := p.inSpan(interruptible, "up", c.up)
	if errors.Is(upErr, context.Canceled) {
		upErr = errors.New("interrupted")
	}
	if upErr != nil {
		p.printf("Bring-up stopped: %s\n", brief(upErr))
	}

	p.printf("Tearing down.\n")
	downErr := p.inSpan(context.WithoutCancel(ctx), "down", c.down)
	// A create whose outcome is unknown may appear after the teardown has looked for it.
	if errors.As(upErr, new(*opwatch.UnknownError)) || downErr != nil {
		return errors.Join(upErr, downErr, fmt.Errorf("resources named %s-* may be left in %s; delete them by hand", c.name, project))
	}
	p.printf("All that was created is deleted.\n")
	return upErr
}

func (p *program) confirm(c *cluster) bool {
	p.printf("This creates billable resources in project %s, zone %s,\nand then deletes them:\n\n", c.project, c.zone)
	for _, t := range c.tasks() {
		p.printf("  %-9s %-31s %s\n", t.kind, t.name, t.about)
	}
	p.printf("\nGo ahead? [y/N] ")
	line, _ := bufio.NewReader(p.in).ReadString('\n')
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes"
}

// onInterrupt returns a context that the first Ctrl-C cancels. A second ends the program.
func onInterrupt(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
