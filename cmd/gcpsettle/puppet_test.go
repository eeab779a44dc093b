//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	container "cloud.google.com/go/container/apiv1"
	"cloud.google.com/go/container/apiv1/containerpb"
	"golang.org/x/oauth2"
	"golang.org/x/term"
	"google.golang.org/api/option"
)

// playPuppet is a child that does what its arguments say, in order.
func playPuppet(steps []string) {
	var link string
	stdin := bufio.NewScanner(os.Stdin)
	signals := make(chan os.Signal, 8)
	for _, step := range steps {
		switch verb, arg, _ := strings.Cut(step, "="); verb {
		case "insert":
			link = puppetCall(http.MethodPost, disksURL, `{"name":"`+arg+`"}`)
		case "firewall":
			puppetCall(http.MethodPost, "https://compute.googleapis.com/compute/v1/projects/demo/global/firewalls", `{"name":"`+arg+`"}`)
		case "cluster":
			puppetCreateCluster(arg)
		case "poll":
			puppetCall(http.MethodPost, link+"/wait", "")
		case "list":
			puppetCall(http.MethodGet, disksURL, "")
		case "catch":
			signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1)
			fmt.Println("ready")
		case "signal":
			fmt.Println("got", <-signals)
		case "read":
			stdin.Scan()
			fmt.Println("read", stdin.Text())
		case "terminal":
			fmt.Println("terminal", term.IsTerminal(0), term.IsTerminal(1), term.IsTerminal(2))
		case "exit":
			code, _ := strconv.Atoi(arg)
			os.Exit(code)
		default:
			log.Fatal("unknown step ", step)
		}
	}
}

// puppetCreateCluster starts a cluster over gRPC, and drops its operation.
func puppetCreateCluster(name string) {
	client, err := container.NewClusterManagerClient(context.Background(), option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: testToken})))
	if err == nil {
		_, err = client.CreateCluster(context.Background(), &containerpb.CreateClusterRequest{Parent: demoRegion, Cluster: &containerpb.Cluster{Name: name}})
	}
	if err != nil {
		log.Fatal(err)
	}
}

// puppetCall prints the status of a call, and returns the selfLink in its answer.
func puppetCall(method, url, body string) string {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+testToken)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	var answer struct{ SelfLink, Status string }
	if err := errors.Join(json.NewDecoder(resp.Body).Decode(&answer), resp.Body.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("answer", resp.StatusCode, answer.Status)
	return answer.SelfLink
}
