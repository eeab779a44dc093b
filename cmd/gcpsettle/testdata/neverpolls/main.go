// Neverpolls inserts a disk with the plain Compute client, and takes the lack of
// an error for success.
package main

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/oauth2"
	"google.golang.org/api/compute/v1"
	"google.golang.org/api/option"
)

func main() {
	tokens := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "secret-test-token"})
	svc, err := compute.NewService(context.Background(), option.WithTokenSource(tokens))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := svc.Disks.Insert("demo", "us-central1-a", &compute.Disk{Name: "data"}).Do(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("created")
}
