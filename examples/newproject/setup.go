package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/api/cloudresourcemanager/v3"
	"google.golang.org/api/iam/v1"
	"google.golang.org/api/option"
	"google.golang.org/api/pubsub/v1"
	"google.golang.org/api/serviceusage/v1"
)

const (
	projectID = "example-shop"
	project   = "projects/" + projectID
)

// setUp makes a project in which a service account can publish to a topic. Each
// step relies on an earlier one, and none sleeps, polls or retries. It calls done
// after each step that succeeds.
func setUp(ctx context.Context, client *http.Client, done func(step string)) error {
	through := option.WithHTTPClient(client)
	manager, managerErr := cloudresourcemanager.NewService(ctx, through)
	usage, usageErr := serviceusage.NewService(ctx, through)
	messaging, messagingErr := pubsub.NewService(ctx, through)
	identity, identityErr := iam.NewService(ctx, through)
	if err := errors.Join(managerErr, usageErr, messagingErr, identityErr); err != nil {
		return fmt.Errorf("building the clients: %w", err)
	}

	if _, err := manager.Projects.Create(&cloudresourcemanager.Project{ProjectId: projectID}).Context(ctx).Do(); err != nil {
		return fmt.Errorf("creating the project: %w", err)
	}
	done("created the project")

	const api = project + "/services/pubsub.googleapis.com"
	if _, err := usage.Services.Enable(api, &serviceusage.EnableServiceRequest{}).Context(ctx).Do(); err != nil {
		return fmt.Errorf("enabling Pub/Sub: %w", err)
	}
	done("enabled Pub/Sub")

	if _, err := messaging.Projects.Topics.Create(project+"/topics/orders", &pubsub.Topic{}).Context(ctx).Do(); err != nil {
		return fmt.Errorf("creating the topic: %w", err)
	}
	done("created a topic")

	accounts := identity.Projects.ServiceAccounts
	account, err := accounts.Create(project, &iam.CreateServiceAccountRequest{AccountId: "checkout"}).Context(ctx).Do()
	if err != nil {
		return fmt.Errorf("creating the service account: %w", err)
	}
	done("created a service account")

	policy, err := manager.Projects.GetIamPolicy(project, &cloudresourcemanager.GetIamPolicyRequest{}).Context(ctx).Do()
	if err != nil {
		return fmt.Errorf("reading the policy: %w", err)
	}
	policy.Bindings = append(policy.Bindings, &cloudresourcemanager.Binding{
		Role: "roles/pubsub.publisher", Members: []string{"serviceAccount:" + account.Email},
	})
	if _, err := manager.Projects.SetIamPolicy(project, &cloudresourcemanager.SetIamPolicyRequest{Policy: policy}).Context(ctx).Do(); err != nil {
		return fmt.Errorf("granting the role: %w", err)
	}
	done("granted it a role")

	if _, err := accounts.Keys.Create(account.Name, &iam.CreateServiceAccountKeyRequest{}).Context(ctx).Do(); err != nil {
		return fmt.Errorf("creating the key: %w", err)
	}
	done("created its key")
	return nil
}
