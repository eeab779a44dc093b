package relay_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	"cloud.google.com/go/redis/apiv1/redispb"
	"cloud.google.com/go/sql/apiv1/sqlpb"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/grpcfront"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/relay"
	"github.com/gcpsettle/gcpsettle/cmd/gcpsettle/internal/report"
	"github.com/gcpsettle/gcpsettle/gcptest"
)

const (
	region       = "projects/demo/locations/us-central1"
	gke          = "https://container.googleapis.com/google.container.v1.ClusterManager/"
	redis        = "https://redis.googleapis.com/google.cloud.redis.v1.CloudRedis/"
	getOperation = "/google.longrunning.Operations/GetOperation"
)

// An rpcCall is a method's URL and a request.
type rpcCall struct {
	url     string
	request proto.Message
}

var (
	createCluster = rpcCall{gke + "CreateCluster", &containerpb.CreateClusterRequest{Parent: region, Cluster: &containerpb.Cluster{Name: "main"}}}
	createRedis   = rpcCall{redis + "CreateInstance", &redispb.CreateInstanceRequest{Parent: region, InstanceId: "cache", Instance: &redispb.Instance{MemorySizeGb: 1}}}
	createSQL     = rpcCall{
		"https://sqladmin.googleapis.com/google.cloud.sql.v1.SqlInstancesService/Insert",
		&sqlpb.SqlInstancesInsertRequest{Project: "demo", Body: &sqlpb.DatabaseInstance{Name: "db"}},
	}
	listClusters = rpcCall{gke + "ListClusters", &containerpb.ListClustersRequest{Parent: region}}
)

func (r *run) frame(message proto.Message) []byte {
	data, err := proto.Marshal(message)
	if err != nil {
		r.Fatal(err)
	}
	return frameOf(0, data)
}

func frameOf(flag byte, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(data))), data...)
}

// serveOnlyGRPC makes the fake a server that has no REST. It returns what each RPC has sent.
func (r *run) serveOnlyGRPC() *[][]byte {
	var sent [][]byte
	front := grpcfront.New(r.cloud)
	r.base = func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Content-Type") != "application/grpc" || req.Header.Get("Authorization") != "Bearer "+r.token {
			r.Errorf("%s %s came with %v", req.Method, req.URL, req.Header)
		}
		body, _ := io.ReadAll(req.Body)
		if !strings.Contains(req.URL.Path, "/Get") {
			sent = append(sent, body)
		}
		req.Body, req.Host = io.NopCloser(bytes.NewReader(body)), req.URL.Host
		front.ServeHTTP(w, req)
	}
	return &sent
}

// invokeRaw makes a call as the child, and returns the frames and the code that it gets.
func (r *run) invokeRaw(url string, frames []byte, header ...string) ([]byte, codes.Code) {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, url, bytes.NewReader(frames))
	if err != nil {
		r.Fatal(err)
	}
	req.ProtoMajor, req.Header = 2, http.Header{"Content-Type": {"application/grpc"}, "Authorization": {"Bearer " + r.token}}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := r.relay.RoundTrip(req)
	if err != nil {
		r.Fatal(err)
	}
	body, err := io.ReadAll(resp.Body)
	code, noStatus := strconv.Atoi(resp.Header.Get("Grpc-Status") + resp.Trailer.Get("Grpc-Status"))
	if err := errors.Join(err, noStatus, resp.Body.Close()); err != nil {
		r.Fatal(err)
	}
	return body, codes.Code(code)
}

func (r *run) invoke(c rpcCall, reply proto.Message) {
	r.Helper()
	frame, code := r.invokeRaw(c.url, r.frame(c.request))
	if code != codes.OK {
		r.Fatalf("%s: %v", c.url, code)
	}
	if reply != nil {
		if err := proto.Unmarshal(frame[5:], reply); err != nil {
			r.Fatal(err)
		}
	}
}

func TestAnOperationOverGRPCIsFollowedOverGRPC(t *testing.T) {
	for target, c := range map[string]rpcCall{"/clusters/main": createCluster, "/instances/cache": createRedis, "/instances/db": createSQL} {
		for want, outcome := range map[report.Outcome]gcptest.Outcome{report.Failed: failure, report.Succeeded: {}} {
			inRun(t, string(want)+target, relay.Config{Background: true, Hold: true}, func(r *run) {
				r.serveOnlyGRPC()
				r.cloud.Plan(gcptest.Match{}, outcome)
				start := time.Now()
				r.invoke(c, nil)
				if time.Since(start) > 0 {
					r.Error("the call was held, though its client may have a short deadline")
				}
				got := r.relay.Follow(r.Context(), time.Hour)
				if len(got) != 1 || got[0].Outcome != want || got[0].Seen || !strings.HasSuffix(got[0].Target, target) || got[0].Project == "" {
					r.Errorf("got %+v", got)
				}
				r.expectCalls(report.Calls{Total: 1})
			})
		}
	}
}

func TestAGRPCClientsOwnPollIsSeen(t *testing.T) {
	name := func(r *run) string { return r.operation(0)[strings.LastIndex(r.operation(0), "/")+1:] }
	for about, tt := range map[string]struct {
		start rpcCall
		poll  func(*run) rpcCall
	}{
		"longrunning": {createRedis, func(r *run) rpcCall {
			return rpcCall{"https://redis.googleapis.com" + getOperation, &longrunningpb.GetOperationRequest{Name: region + "/operations/" + name(r)}}
		}},
		"GKE": {createCluster, func(r *run) rpcCall {
			return rpcCall{gke + "GetOperation", &containerpb.GetOperationRequest{Name: region + "/operations/" + name(r)}}
		}},
		"GKE's list": {createCluster, func(*run) rpcCall {
			return rpcCall{gke + "ListOperations", &containerpb.ListOperationsRequest{Parent: region}}
		}},
		"Cloud SQL": {createSQL, func(r *run) rpcCall {
			return rpcCall{"https://sqladmin.googleapis.com/google.cloud.sql.v1.SqlOperationsService/Get", &sqlpb.SqlOperationsGetRequest{Project: "demo", Operation: name(r)}}
		}},
	} {
		inRun(t, about, relay.Config{}, func(r *run) {
			r.serveOnlyGRPC()
			r.cloud.Plan(gcptest.Match{}, failure)
			r.invoke(tt.start, nil)
			time.Sleep(time.Hour)
			r.invoke(tt.poll(r), nil)
			r.expect("failed seen")
		})
	}
}

func TestAQuotaDelaysAGRPCCall(t *testing.T) {
	inRun(t, "which is sent again byte for byte", relay.Config{}, func(r *run) {
		sent := r.serveOnlyGRPC()
		r.cloud.Inject(gcptest.Match{Class: gcptest.Write}, gcptest.Fault{Kind: gcptest.RateLimit, For: 130 * time.Second})
		// A newer client has a field that nothing here knows, and need not send fields in order.
		frame := frameOf(0, append(protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "new"), r.frame(createCluster.request)[5:]...))
		if _, code := r.invokeRaw(createCluster.url, frame); code != codes.OK {
			r.Errorf("got %v", code)
		}
		if len(*sent) < 2 || slices.ContainsFunc(*sent, func(got []byte) bool { return !bytes.Equal(got, frame) }) {
			r.Errorf("Google got %q, want %q each time", *sent, frame)
		}
		r.expectCalls(report.Calls{Total: 1, Resent: 1})
		r.expect("succeeded unseen")
	})
	inRun(t, "which may be compressed", relay.Config{}, func(r *run) {
		r.serveOnlyGRPC()
		r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit, Times: 1})
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = w.Write(r.frame(createRedis.request)[5:])
		_ = w.Close()
		if _, code := r.invokeRaw(createRedis.url, frameOf(1, zipped.Bytes()), "Grpc-Encoding", "gzip"); code != codes.OK {
			r.Errorf("got %v", code)
		}
		r.expect("succeeded unseen")
	})
	inRun(t, "until just before its client's deadline", relay.Config{}, func(r *run) {
		r.serveOnlyGRPC()
		r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit})
		start := time.Now()
		_, code := r.invokeRaw(listClusters.url, r.frame(listClusters.request), "Grpc-Timeout", "20000m")
		if took := time.Since(start); code != codes.ResourceExhausted || took != 15*time.Second {
			r.Errorf("got %v after %v", code, took)
		}
		r.expectCalls(report.Calls{Total: 1, Resent: 1, Refused: 1, NeverSucceeded: 1})
	})
}

// reply answers an RPC with frames and a code.
func reply(w http.ResponseWriter, frames []byte, code codes.Code, message string) {
	w.Header().Set("Content-Type", "application/grpc")
	_, _ = w.Write(frames)
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set(http.TrailerPrefix+"Grpc-Message", message)
}

// createAlloyDB is a request of an API whose types are not linked in. It may have a request ID.
func createAlloyDB(id string) (url string, frame []byte) {
	var data []byte
	for i, text := range []string{region, "db", "", id} {
		data = protowire.AppendString(protowire.AppendTag(data, protowire.Number(i+1), protowire.BytesType), text)
	}
	return "https://alloydb.googleapis.com/google.cloud.alloydb.v1.AlloyDBAdmin/CreateCluster", frameOf(0, data)
}

func TestAGRPCCallIsResentOnlyIfThatIsSafe(t *testing.T) {
	for name, tt := range map[string]struct {
		id, message string
		code        codes.Code
		tries       int
	}{
		"a change after a server error":  {"", "", codes.Unavailable, 1},
		"one with its client's own ID":   {"0f8fad5b-d9cb-469f-a165-70867728950e", "", codes.Unavailable, 2},
		"a refusal with only prose":      {"", "Quota exceeded", codes.ResourceExhausted, 2},
		"a message that is too large":    {"", "grpc: received message larger than max (5 vs. 4)", codes.ResourceExhausted, 1},
		"a conflict, for an unseen etag": {"", "try again", codes.Aborted, 1},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			tries := 0
			r.base = func(w http.ResponseWriter, _ *http.Request) {
				tries++
				if tries == 1 {
					reply(w, nil, tt.code, tt.message)
				} else {
					reply(w, r.frame(&longrunningpb.Operation{Name: "o", Done: true}), codes.OK, "")
				}
			}
			_, code := r.invokeRaw(createAlloyDB(tt.id))
			if tries != tt.tries || (code == tt.code) != (tries == 1) {
				r.Errorf("got %v after %d tries", code, tries)
			}
		})
	}
}

func TestAGRPCChangeThatTimesOutIsUnfinished(t *testing.T) {
	inRun(t, "though Google says so first", relay.Config{}, func(r *run) {
		r.base = func(w http.ResponseWriter, _ *http.Request) { reply(w, nil, codes.DeadlineExceeded, "") }
		r.invokeRaw(createAlloyDB(""))
		r.expect("unfinished unseen")
	})
}

func TestTwoTriesOfAGRPCCallMayOrderAMapDifferently(t *testing.T) {
	create := func(labels ...string) []byte {
		var instance []byte
		for _, label := range labels {
			entry, _ := proto.Marshal(&redispb.Instance{Labels: map[string]string{label: "x"}})
			instance = append(instance, entry...)
		}
		head, _ := proto.Marshal(&redispb.CreateInstanceRequest{Parent: region, InstanceId: "cache"})
		return frameOf(0, protowire.AppendBytes(protowire.AppendTag(head, 3, protowire.BytesType), instance))
	}
	for stands, second := range [][]string{{"team", "app"}, {"team", "other"}} {
		inRun(t, strings.Join(second, " "), relay.Config{MaxDelay: time.Second}, func(r *run) {
			r.serveOnlyGRPC()
			lift := r.cloud.Inject(gcptest.Match{}, gcptest.Fault{Kind: gcptest.RateLimit})
			r.invokeRaw(createRedis.url, create("app", "team"))
			lift()
			if _, code := r.invokeRaw(createRedis.url, create(second...)); code != codes.OK || r.relay.Calls().NeverSucceeded != stands {
				r.Errorf("got %v and %+v", code, r.relay.Calls())
			}
		})
	}
}

func TestAnAPIThatIsNotLinkedInIsFollowed(t *testing.T) {
	inRun(t, "and its answer is unchanged", relay.Config{}, func(r *run) {
		op := &longrunningpb.Operation{Name: region + "/operations/o", Metadata: &anypb.Any{TypeUrl: "type.googleapis.com/unknown.Metadata", Value: []byte{8, 1}}}
		started := r.frame(op)
		op.Done, op.Result = true, &longrunningpb.Operation_Error{Error: &statuspb.Status{Code: int32(codes.Internal), Message: "no room"}}
		r.base = func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == getOperation && req.Header.Get("X-Goog-Request-Params") == "name="+strings.ReplaceAll(op.Name, "/", "%2F") {
				reply(w, r.frame(op), codes.OK, "")
			} else {
				reply(w, started, codes.OK, "")
			}
		}
		if got, _ := r.invokeRaw(createAlloyDB("")); !bytes.Equal(got, started) {
			r.Errorf("got %q, want %q", got, started)
		}
		got := r.relay.Follow(r.Context(), time.Minute)
		if len(got) != 1 || got[0].Target != region+"/clusters/db" || !slices.Equal(got[0].Errors, []report.Problem{{Code: "INTERNAL", Message: "no room"}}) {
			r.Errorf("got %+v", got)
		}
	})
}

func TestWhatGRPCCannotReadPassesUnchanged(t *testing.T) {
	huge, small := frameOf(0, make([]byte, 9<<20)), frameOf(0, nil)
	create, request := createAlloyDB("")
	for name, tt := range map[string]struct {
		url             string
		request, answer []byte
		calls           report.Calls
		outcome         string
	}{
		"a stream":            {"https://pubsub.googleapis.com/google.pubsub.v1.Subscriber/StreamingPull", slices.Concat(small, small), small, report.Calls{GRPC: 1}, ""},
		"an unknown method":   {gke + "Levitate", small, small, report.Calls{GRPC: 1}, ""},
		"a malformed request": {create, frameOf(0, []byte{0xff}), small, report.Calls{GRPC: 1}, ""},
		"a cut request":       {create, request[:9], small, report.Calls{GRPC: 1}, ""},
		"a large request":     {create, huge, small, report.Calls{Oversized: 1}, ""},
		"a large operation":   {create, request, huge, report.Calls{Total: 1, Oversized: 1}, "unfinished unseen"},
		"any other answer":    {listClusters.url, small, huge, report.Calls{Total: 1}, ""},
	} {
		inRun(t, name, relay.Config{}, func(r *run) {
			r.base = func(w http.ResponseWriter, req *http.Request) {
				if got, _ := io.ReadAll(req.Body); !bytes.Equal(got, tt.request) {
					r.Error("the request has changed")
				}
				reply(w, tt.answer, codes.OK, "")
			}
			if got, code := r.invokeRaw(tt.url, tt.request); !bytes.Equal(got, tt.answer) || code != codes.OK {
				r.Errorf("the answer has changed, and has the code %v", code)
			}
			r.expectCalls(tt.calls)
			r.expect(tt.outcome)
		})
	}
}
