package grpcfront

// A method can be served only if its descriptor is linked. Each package here adds to the
// binary, and to the memory of "gcpsettle run" too, so the rarer APIs are left to REST.
import (
	_ "cloud.google.com/go/artifactregistry/apiv1/artifactregistrypb" // Artifact Registry
	_ "cloud.google.com/go/container/apiv1/containerpb"               // GKE
	_ "cloud.google.com/go/filestore/apiv1/filestorepb"               // Filestore
	_ "cloud.google.com/go/iam/admin/apiv1/adminpb"                   // service accounts
	_ "cloud.google.com/go/iam/apiv1/iampb"                           // the policies of topics
	_ "cloud.google.com/go/longrunning/autogen/longrunningpb"         // polls
	_ "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"                  // Pub/Sub
	_ "cloud.google.com/go/redis/apiv1/redispb"                       // Memorystore
	_ "cloud.google.com/go/resourcemanager/apiv3/resourcemanagerpb"   // projects
	_ "cloud.google.com/go/run/apiv2/runpb"                           // Cloud Run
	_ "cloud.google.com/go/serviceusage/apiv1/serviceusagepb"         // Service Usage
	_ "cloud.google.com/go/sql/apiv1/sqlpb"                           // Cloud SQL
)

const served = "Cloud Run v2, Resource Manager v3, and v1 of Artifact Registry, Cloud SQL, Filestore, GKE, IAM, " +
	"Memorystore for Redis, Pub/Sub and Service Usage"
