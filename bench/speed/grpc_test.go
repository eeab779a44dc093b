//go:build unix

package speed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	redis "cloud.google.com/go/redis/apiv1"
	"cloud.google.com/go/redis/apiv1/redispb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gcpsettle/gcpsettle/gcptest"
	"github.com/gcpsettle/gcpsettle/gcptest/grpctest"
	"github.com/gcpsettle/gcpsettle/transport"
)

const (
	redisParent = "projects/my-project/locations/us-central1"
	redisName   = redisParent + "/instances/cache"
)

// cannedRedis answers with messages that are ready made. The server's CPU time
// counts on both sides of a ratio, so the fake's transcoding would flatter it.
type cannedRedis struct {
	redispb.UnimplementedCloudRedisServer
	longrunningpb.UnimplementedOperationsServer

	instance      *redispb.Instance
	running, done *longrunningpb.Operation
	takes         []time.Duration // in turn
	started       atomic.Int64
	ends          atomic.Pointer[time.Time] // of the one operation that runs at a time
	polls         atomic.Int64
}

func newCannedRedis(takes ...time.Duration) *cannedRedis {
	pack := func(m proto.Message) *anypb.Any {
		packed, err := anypb.New(m)
		check(err)
		return packed
	}
	instance := &redispb.Instance{
		Name: redisName, DisplayName: "Session cache", Labels: map[string]string{"team": "storefront", "env": "prod"},
		LocationId: "us-central1-a", CurrentLocationId: "us-central1-a", RedisVersion: "REDIS_7_0", ReservedIpRange: "10.0.0.0/29",
		Host: "10.0.0.3", Port: 6379, CreateTime: timestamppb.Now(), State: redispb.Instance_READY, Tier: redispb.Instance_BASIC, MemorySizeGb: 1,
		AuthorizedNetwork: "projects/my-project/global/networks/default", ConnectMode: redispb.Instance_DIRECT_PEERING,
		PersistenceIamIdentity: "serviceAccount:123456789012-compute@developer.gserviceaccount.com",
		Nodes:                  []*redispb.NodeInfo{{Id: "node-0", Zone: "us-central1-a"}},
	}
	name := redisParent + "/operations/operation-1700000000000-60a0000000000-00000000-00000001"
	metadata := pack(&redispb.OperationMetadata{CreateTime: timestamppb.Now(), Target: redisName, Verb: "create", ApiVersion: "v1"})
	return &cannedRedis{
		instance: instance, takes: takes,
		running: &longrunningpb.Operation{Name: name, Metadata: metadata},
		done:    &longrunningpb.Operation{Name: name, Metadata: metadata, Done: true, Result: &longrunningpb.Operation_Response{Response: pack(instance)}},
	}
}

func (s *cannedRedis) GetInstance(context.Context, *redispb.GetInstanceRequest) (*redispb.Instance, error) {
	return s.instance, nil
}

func (s *cannedRedis) CreateInstance(context.Context, *redispb.CreateInstanceRequest) (*longrunningpb.Operation, error) {
	s.ends.Store(new(time.Now().Add(s.takes[int(s.started.Add(1))%len(s.takes)])))
	return s.running, nil
}

func (s *cannedRedis) GetOperation(context.Context, *longrunningpb.GetOperationRequest) (*longrunningpb.Operation, error) {
	if s.polls.Add(1); time.Now().Before(*s.ends.Load()) {
		return s.running, nil
	}
	return s.done, nil
}

// client returns Google's client, connected to s in memory.
func (s *cannedRedis) client(t testing.TB, opts ...option.ClientOption) *redis.CloudRedisClient {
	memory, server := bufconn.Listen(32<<10), grpc.NewServer()
	redispb.RegisterCloudRedisServer(server, s)
	longrunningpb.RegisterOperationsServer(server, s)
	go func() { _ = server.Serve(memory) }()
	t.Cleanup(server.Stop)
	return newRedisClient(t, append(opts, option.WithEndpoint("passthrough:///redis.googleapis.com:443"), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		option.WithGRPCDialOption(grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return memory.DialContext(ctx) }))))
}

func newRedisClient(t testing.TB, opts []option.ClientOption) *redis.CloudRedisClient {
	client, err := redis.NewCloudRedisClient(t.Context(), opts...)
	check(err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func redisReader(client *redis.CloudRedisClient) func() {
	get := &redispb.GetInstanceRequest{Name: redisName}
	return func() {
		_, err := client.GetInstance(context.Background(), get)
		check(err)
	}
}

// createRedis creates an instance as Google's samples do. With the option, Wait has nothing left to do.
func createRedis(client *redis.CloudRedisClient, id string) {
	ctx, cancel := context.WithTimeout(context.Background(), 24*time.Hour)
	defer cancel()
	op, err := client.CreateInstance(ctx, &redispb.CreateInstanceRequest{Parent: redisParent, InstanceId: id, Instance: &redispb.Instance{MemorySizeGb: 1}})
	check(err)
	_, err = op.Wait(ctx)
	check(err)
}

// compareOften is the mean of several comparisons, for a difference that is smaller
// than the drift between long rounds.
func compareOften(repeats, n int, bare, ours func()) (costs [2]cost) {
	for range repeats {
		for i, c := range compare(n, bare, ours) {
			costs[i] = cost{costs[i].cpu + c.cpu/time.Duration(repeats), costs[i].allocs + c.allocs/float64(repeats)}
		}
	}
	return costs
}

func TestAReadOverGRPC(t *testing.T) {
	benchmarkOnly(t)
	server := newCannedRedis(0)
	bare, ours := redisReader(server.client(t)), redisReader(server.client(t, transport.GRPC()))
	costs := compareOften(20, 400, bare, ours)
	table("A read over gRPC", "Client", "CPU time", "Allocations", "Ratio", "Aim")
	for i, row := range [][2]string{{"Google's client alone", ""}, {"gcpsettle", "1.05"}} {
		fmt.Printf("| %s | %v | %.0f | %.3f | %s |\n", row[0], costs[i].cpu, costs[i].allocs, costs[i].times(costs[0]), row[1])
	}
}

// TestAWholeOperationOverGRPC is on virtual time, so that only the pauses between polls are free.
func TestAWholeOperationOverGRPC(t *testing.T) {
	benchmarkOnly(t)
	table("A whole operation over gRPC", "Operation", "Client", "CPU time", "Allocations", "Polls", "Ratio", "Aim")
	var recorded []time.Duration // each once, so that every round has them all
	for stretched := range slices.Chunk(durations(rand.New(rand.NewPCG(1, 1))), 20) {
		recorded = append(recorded, stretched[0])
	}
	for _, c := range []struct {
		name  string
		takes []time.Duration
		n     int
	}{{"The recorded durations", recorded, len(recorded)}, {"Five minutes", []time.Duration{5 * time.Minute}, 100}, {"Done at its first poll", []time.Duration{0}, 1000}} {
		synctest.Test(t, func(t *testing.T) {
			servers, made := []*cannedRedis{newCannedRedis(c.takes...), newCannedRedis(c.takes...)}, 0.0
			bare, ours := servers[0].client(t), servers[1].client(t, transport.GRPC())
			costs := compareOften(4, c.n, func() { createRedis(bare, "cache") }, func() { createRedis(ours, "cache"); made++ })
			for i, row := range [][2]string{{"The client's own `Wait`", ""}, {"gcpsettle", "1.25"}} {
				fmt.Printf("| %s | %s | %v | %.0f | %.1f | %.2f | %s |\n", c.name, row[0], costs[i].cpu, costs[i].allocs,
					float64(servers[i].polls.Load())/made, costs[i].times(costs[0]), row[1])
			}
		})
	}
}

// measuredOverGRPC runs Google's client against the fake. Each operation has a new
// client and new options, which know nothing of earlier durations.
func measuredOverGRPC(t *testing.T, all []time.Duration, settles bool) (result tally) {
	synctest.Test(t, func(t *testing.T) {
		fake, polls := &gcptest.Server{Latency: latency, DisableLog: true}, 0
		fake.InjectFunc(func(r gcptest.Request) *gcptest.Fault {
			if r.Class == gcptest.Poll {
				polls++
			}
			return nil
		})
		server := grpctest.Start(t, fake)
		for i, d := range all {
			opts := server.ClientOptions()
			if settles {
				opts = append(opts, transport.GRPC())
			}
			client := newRedisClient(t, opts)
			remove, start := fake.Plan(gcptest.Match{}, gcptest.Outcome{Duration: d}), time.Now()
			createRedis(client, "r"+strconv.Itoa(i))
			result.lag += (time.Since(start) - d - latency).Seconds() / float64(len(all))
			remove()
			check(client.Close())
		}
		result.polls = float64(polls) / float64(len(all))
	})
	return result
}

func TestLagOverGRPC(t *testing.T) {
	benchmarkOnly(t)
	all := durations(rand.New(rand.NewPCG(1, 1)))
	wait, ours := measuredOverGRPC(t, all, false), measuredOverGRPC(t, all, true)
	table("Lag after an operation's end, over gRPC", "Client", "Mean lag", "Against `Wait`", "Mean polls")
	fmt.Printf("| The client's own `Wait` | %.3f s | 1.00 | %.2f |\n", wait.lag, wait.polls)
	fmt.Printf("| gcpsettle | %.3f s | %.2f | %.2f |\n", ours.lag, ours.lag/wait.lag, ours.polls)
}

// BenchmarkGRPCRead is for profiles.
func BenchmarkGRPCRead(b *testing.B) {
	read := redisReader(newCannedRedis(0).client(b, transport.GRPC()))
	b.ReportAllocs()
	for b.Loop() {
		read()
	}
}
