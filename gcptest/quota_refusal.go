package gcptest

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

// Refusal is one of Google's ways to say that a rate quota is spent.
type Refusal int

// The styles of refusal.
const (
	// StatedLimit names the quota, and gives its size and consumer in an ErrorInfo.
	// It is a 403 from Compute, and a 429 from any other API. Under PerResource,
	// Vertex AI names the model in its message instead, and the Gemini API in the
	// quotaDimensions of a QuotaFailure. RandomRefusals has no limit to state, and
	// answers as Exhausted429.
	StatedLimit Refusal = iota
	// Bare403 is a 403 that says only "Rate Limit Exceeded", or under PerUser "User
	// Rate Limit Exceeded".
	Bare403
	// Bare429 is a 429 that says the same.
	Bare429
	// Exhausted429 is a 429 that says only "Resource has been exhausted", with no
	// sign of being a rate limit.
	Exhausted429
)

// The APIs that count per model.
const (
	vertexAI Service = "aiplatform"
	gemini   Service = "generativelanguage"
)

func rateError(status int, message string) apiError {
	return newError(status, "usageLimits", "rateLimitExceeded", message)
}

func exhaustedError(message string) apiError {
	return apiError{Code: http.StatusTooManyRequests, Message: message, Status: "RESOURCE_EXHAUSTED"}
}

// refusal is the reply of a quota, or a cap, that has no room.
func (e apiError) refusal() reply {
	rep := e.reply()
	rep.refused = true
	return rep
}

// refusal answers a call that the quota set for m does not admit.
func (q Quota) refusal(c *call, m Match) reply {
	perModel := q.Per == PerResource && strings.Contains(c.URL.Path, "/models/")
	switch {
	case q.Style == Bare403:
		return q.bareError(http.StatusForbidden).refusal()
	case q.Style == Bare429:
		return q.bareError(http.StatusTooManyRequests).refusal()
	case q.Style == Exhausted429, q.Kind == RandomRefusals:
		return exhaustedError("Resource has been exhausted (e.g. check quota).").refusal()
	case perModel && c.Service == vertexAI:
		return q.vertexError(c).refusal()
	case perModel && c.Service == gemini:
		return q.geminiError(c).refusal()
	}
	return q.statedError(c, m).refusal()
}

func (q Quota) bareError(status int) apiError {
	if q.Per == PerUser {
		return newError(status, "usageLimits", "userRateLimitExceeded", "User Rate Limit Exceeded")
	}
	return rateError(status, "Rate Limit Exceeded")
}

// period is the window in words, and as the unit of a limit.
func (q Quota) period() (words, unit string) {
	if q.window() == time.Minute {
		return "minute", "min"
	}
	seconds := strconv.FormatFloat(q.window().Seconds(), 'f', -1, 64)
	return seconds + " seconds", seconds + "s"
}

func (q Quota) metric(c *call, m Match) string {
	switch {
	case q.Metric != "":
		return q.Metric
	case m.Filtered:
		return "Filtered list cost overhead"
	case m.Action != "" || m.Path != "":
		return capitalise(strings.ToLower(strings.ReplaceAll(cmp.Or(c.Action, "method"), ".", " "))) + " calls"
	case c.Class == Write:
		return "Write requests"
	}
	return "Read requests"
}

func snakeCase(words string) string { return strings.ToLower(strings.ReplaceAll(words, " ", "_")) }

func pascalCase(words string) string { return capitalise(camelCase(snakeCase(words))) }

func (q Quota) statedError(c *call, m Match) apiError {
	period, unit := q.period()
	unit = "1/" + unit + "/{project}"
	perSubject, perRegion := "", ""
	switch q.Per {
	case PerUser:
		perSubject, unit = " per user", unit+"/{user}"
	case PerResource:
		perSubject, unit = " per resource", unit+"/{resource}"
	}
	region := regionOf(c.Location)
	if region != "global" {
		perRegion, unit = " per region", unit+"/{region}"
	}
	status := http.StatusTooManyRequests
	if c.Service == Compute {
		status = http.StatusForbidden
	}
	metric, host, number := q.metric(c, m), string(c.Service)+".googleapis.com", numberOf(c.consumer())
	message := fmt.Sprintf("Quota exceeded for quota metric '%[1]s' and limit '%[1]s per %s' of service '%s' "+
		"for consumer 'project_number:%s'.", metric, period+perSubject+perRegion, host, number)
	return rateError(status, message).with(rpcCodeFor("", status).name, "googleapis.com", "RATE_LIMIT_EXCEEDED", map[string]string{
		"consumer":          "projects/" + number,
		"service":           host,
		"quota_metric":      host + "/" + snakeCase(metric+perRegion),
		"quota_limit":       pascalCase(metric + " per " + period + cmp.Or(perSubject, " per project") + perRegion),
		"quota_limit_value": strconv.Itoa(q.Limit),
		"quota_location":    region,
		"quota_unit":        unit,
	})
}

const modelMetric = "Generate content requests"

func (c *call) model() string { return path.Base(c.subject(PerResource)) }

func (q Quota) vertexError(c *call) apiError {
	period, _ := q.period()
	return exhaustedError(fmt.Sprintf("Quota exceeded for aiplatform.googleapis.com/%s_per_project_per_base_model "+
		"with base model: %s. Please submit a quota increase request.",
		snakeCase(cmp.Or(q.Metric, modelMetric)+" per "+period), c.model()))
}

func (q Quota) geminiError(c *call) apiError {
	period, _ := q.period()
	metric := cmp.Or(q.Metric, modelMetric)
	e := exhaustedError("You exceeded your current quota, please check your plan and billing details.")
	e.Details = []errorDetail{{Type: "type.googleapis.com/google.rpc.QuotaFailure", Violations: []quotaViolation{{
		Metric:     "generativelanguage.googleapis.com/" + snakeCase(metric),
		ID:         pascalCase(metric + " per " + period + " per project per model"),
		Dimensions: map[string]string{"location": regionOf(c.Location), "model": c.model()},
		Value:      q.Limit,
	}}}}
	return e
}
