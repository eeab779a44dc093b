package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const barWidth = 22

// waterfall draws each trace on a scale of its own.
func waterfall(spans []sdktrace.ReadOnlySpan) string {
	c := chart{spans: slices.Clone(spans)}
	slices.SortStableFunc(c.spans, func(a, b sdktrace.ReadOnlySpan) int { return a.StartTime().Compare(b.StartTime()) })
	for _, span := range c.spans {
		if !span.Parent().IsValid() {
			c.start, c.length = span.StartTime(), max(span.EndTime().Sub(span.StartTime()), 1)
			c.text.WriteString("\n")
			c.draw(span, "")
		}
	}
	return c.text.String()
}

type chart struct {
	spans  []sdktrace.ReadOnlySpan
	text   strings.Builder
	start  time.Time // of the trace being drawn
	length time.Duration
}

func (c *chart) draw(span sdktrace.ReadOnlySpan, indent string) {
	attrs := attribute.NewSet(span.Attributes()...)
	c.row(indent+span.Name(), "=", span.StartTime(), span.EndTime().Sub(span.StartTime()), valueOf(attrs, "gcpsettle.outcome").AsString())
	indent += "  "
	for _, event := range span.Events() {
		switch about := attribute.NewSet(event.Attributes...); event.Name {
		case "gcpsettle.resend":
			c.row(indent+"resend: "+valueOf(about, "gcpsettle.resend.cause").AsString(), ".", event.Time, seconds(about, "gcpsettle.resend.delay"), "")
		case "gcpsettle.queued":
			c.row(indent+"queued for quota", ".", event.Time, seconds(about, "gcpsettle.queue.time"), "")
		}
	}
	if kind := valueOf(attrs, "error.type").AsString(); kind != "" {
		c.text.WriteString(indent + "error: " + kind + "\n")
	}
	for _, child := range c.spans {
		if child.Parent().SpanID() == span.SpanContext().SpanID() {
			c.draw(child, indent)
		}
	}
}

func (c *chart) row(name, mark string, from time.Time, took time.Duration, outcome string) {
	first := min(c.column(from), barWidth-1)
	bar := strings.Repeat(" ", first) + strings.Repeat(mark, max(c.column(from.Add(took))-first, 1))
	line := fmt.Sprintf("%-38.38s |%-*s|%6.1fs %s", name, barWidth, bar, took.Seconds(), outcome)
	c.text.WriteString(strings.TrimRight(line, " ") + "\n")
}

func (c *chart) column(t time.Time) int {
	return min(max(int(t.Sub(c.start)*barWidth/c.length), 0), barWidth)
}

func valueOf(attrs attribute.Set, key attribute.Key) attribute.Value {
	value, _ := attrs.Value(key)
	return value
}

func seconds(attrs attribute.Set, key attribute.Key) time.Duration {
	return time.Duration(valueOf(attrs, key).AsFloat64() * float64(time.Second))
}
