// Package gcptest is a stateful fake of Google Cloud's REST APIs, for tests.
//
// A change starts a long-running operation where it does at Google, and a test
// chooses how long that takes and how it ends ([Server.Plan]), how long the next
// call cannot rely on it ([Server.SetLag]), what quota there is
// ([Server.SetQuota]) and what goes wrong on the way ([Server.Inject]).
// Afterwards it can ask what really happened ([Server.Resource],
// [Server.Operations], [Server.Requests]).
//
// The fake starts no goroutine and takes time only from package time, so under
// testing/synctest an operation of hours costs microseconds. It checks no
// credentials.
//
// It is modelled on Google's documentation and on public recordings, and has not
// been compared with live Google Cloud.
//
// # What it serves
//
// Compute Engine v1 and beta: addresses, autoscalers, backend services, disks,
// firewalls, forwarding rules, health checks, images, instances, instance groups, group
// managers and templates, networks, routers, routes, snapshots, subnetworks, target
// pools and URL maps, and reads of projects, regions, zones and machine types. They
// have insert, get, list, aggregated list, patch, update, delete, setLabels and common
// methods such as resize, stop, attachDisk and bulkInsert. Each part of a batch meets
// quotas and faults as a request of its own, requestId deduplicates, and /wait holds
// for up to 2 minutes. A network, subnetwork, disk or template must exist before it is
// used, unless it is named "default", and cannot be deleted while it is in use. Any
// region or zone can be used. Lists show 42 regions with zones a, b and c, and any
// other place where the project has had a resource.
//
// Google's public images exist, by name and by family: debian-cloud, ubuntu-os-cloud and
// the like have any that begins with their system's name. An instance gets addresses, and
// makes the disks that its initializeParams ask for. The instances of a bulkInsert each
// have an insert operation, and share the outcome that is planned for the bulkInsert.
//
// The members of a managed instance group answer as instances. Deleting or recreating
// one rebuilds it from the group's current template, so a rolling update works.
// [Server.Resources] leaves members out, and they go when their group does.
//
// These APIs take no requestId, and answer 400 to one:
//
//   - GKE v1 and v1beta1: clusters and node pools, under locations/ and zones/, with
//     progress metrics. A cluster runs one operation at a time. Operations link to the
//     project by number, which then works in any path. A pool has an instance group
//     manager in each of its zones, which shows its size.
//   - Cloud SQL v1 and v1beta4: instances, with their databases and users. An instance runs
//     one operation at a time, and begins with its engine's own user and databases.
//   - Cloud Run v1: create, get, list, replace and delete of the services that v2 sees. It has
//     no operations, so a plan's outcome shows in the service's conditions. A delete is done at once.
//   - Service Networking v1: a network's private connections.
//   - Memorystore for Redis v1: instances.
//   - Resource Manager v1 and v3: create, get and delete of projects. Creating is an
//     operation whose result has the ID and the number, and so is deleting in v3. A
//     deleted project stays, as DELETE_REQUESTED. Cloud Billing says that none has an account.
//   - Service Usage v1: enable, batchEnable, disable, get and list. Operations name the
//     project by number. A list holds the APIs here and any other that was asked for.
//   - IAM v1: create, get, list and delete of service accounts and keys, and changes to a
//     display name or description. An account is named by email or unique ID, in its project
//     or in "-".
//   - Pub/Sub v1: create, get, list and delete of topics.
//   - Cloud Storage v1: insert, get, list and delete of buckets and objects, patch of
//     buckets, and downloads. Lists take prefix and delimiter. It checks ifGenerationMatch
//     and an upload's hashes.
//   - Cloud DNS v1: create, get, list and delete of zones, lists of record sets, and create
//     and get of changes. A change is done at once.
//
// OAuth's token method gives a token for any assertion or refresh token, and tokeninfo
// and userinfo describe any token.
//
// Projects, service accounts, topics, buckets and the resources of any long-running
// API, such as Cloud Run's, have getIamPolicy and setIamPolicy. A stale etag gets 409
// ABORTED, or 412 on a bucket, and an unknown service account gets 400. Google's own
// accounts, such as service agents, are taken to exist. The fake does not know who is
// calling, so a policy grants nothing.
//
// # Projects and their APIs
//
// Any project can be used without creating it, and its APIs are enabled until they are
// disabled. Resource Manager's get and delete know only the projects that were created
// or seeded, and answer 403 for any other, as Google does.
//
// A project that is created through the fake starts with only Resource Manager, Service
// Usage and IAM enabled. Calls in it get 403 until its operation is done, and again once
// it is deleted. An API must be enabled in the project that is charged, as
// [Server.SetQuota] describes, even if [Server.Fallback] serves it.
//
// Enabling an API that is already enabled starts no operation, so no plan or lag applies.
// To test it in a project that was not created, first seed
// projects/demo/services/compute.googleapis.com with {"state": "DISABLED"}.
//
// # Any long-running API
//
// Cloud Run v2, Artifact Registry, Filestore and other APIs whose changes are
// google.longrunning operations need no code. The fake serves create, get, list, patch and
// delete on their collections, in any version, and get, list and wait on their operations.
// Choose them as in Match{Service: "run", Action: "services.create"}.
//
//   - A new resource's ID comes from a parameter such as serviceId, or from the body's name.
//     With neither, the fake chooses a number, or answers 400 where it knows that the API does.
//   - A parent must exist first, and deleting it deletes what is under it. A list takes "-"
//     for any parent.
//   - Patch follows updateMask, with nested paths and "*". With no mask it sets the fields
//     that were sent, and Cloud Run replaces the whole resource. allowMissing creates.
//   - validateOnly gets a finished operation, and changes nothing.
//   - A repeated requestId gets the first operation. Cloud Run and Artifact Registry answer 400.
//   - A second change to a resource that is being changed gets 409 ABORTED, except in Cloud Run.
//   - A method with no operation, such as Artifact Registry's patch, answers at once, and no
//     plan applies to it.
//   - Cloud Run shows terminalCondition and reconciling. Filestore, AlloyDB, Cloud Functions,
//     Composer and Redis Cluster show state. For the others, [Resource.Status] is CREATING,
//     READY, UPDATING, DELETING or FAILED.
//
// APIs that work in another way, such as Secret Manager, Cloud KMS and BigQuery, get 404. So
// do custom methods such as jobs.run. Answer those in [Server.Fallback].
//
// The cloud.google.com/go clients need the right "@type" in an operation, which over REST the
// fake has to guess for an API that it does not know. If such a client cannot resolve a type,
// use its gRPC form, through package grpctest.
//
// # Paths that APIs share
//
// On loopback a request does not name its API, and /v1/projects/P/locations/L/instances may be
// Redis, Filestore or several others. The fake tells a create by the fields in its body, and
// later requests by what exists. It answers 400 if two APIs have something at that path. An
// instance with only fields that Redis has too, or with none, is taken for Redis.
//
// To leave no doubt, end the endpoint with the API's host and a slash:
//
//	option.WithEndpoint(server.URL + "/file.googleapis.com/")
//
// Do the same for an API that the fake does not recognise, if you match on its Service, if its
// names have no location, or if you use a cloud.google.com/go REST client.
//
// # Limits
//
//   - It checks no schema: a resource keeps the fields that it was given, and gains the defaults
//     that Terraform and gcloud read back. A Compute update merges, as a patch does.
//   - A field mask selects top-level fields, each one whole.
//   - A Compute filter may use =, !=, eq and ne, joined by AND. Any other gets 400. Service Usage
//     filters by state. A list of Compute operations ignores a filter that is not understood, and
//     all other lists ignore any.
//   - Operations cannot be canceled, and never expire.
//   - In other long-running APIs it checks no etag, makes no resource on the side, such as a Cloud
//     Run revision, and takes any plural word for a collection. With few exceptions a name must
//     begin with a project, folder or organization, so App Engine and Resource Manager's folders
//     and tags need a Fallback.
//   - A node pool's machines are not Compute instances, and a group's members have no disks.
//     autoDelete deletes only a disk that an instance made.
//   - The network "default" can be used, but not read. A network makes no subnetworks or routes.
//   - Cloud Storage has only its JSON API, keeps one generation of an object, and refuses resumable
//     uploads. Set your client's chunk size to 0 for a large one.
//   - A new key's credentials file holds no real private key, and a cluster no real certificate.
//   - setIamPolicy replaces the whole policy, whatever its updateMask. Enabling an API enables none
//     that it depends on.
//   - A client may ask for enums as numbers, except from Compute. The fake converts states,
//     operation types and the commonest nested enums. The others come back as they were sent.
package gcptest
