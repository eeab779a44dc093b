package gcptest

import (
	"slices"
	"strings"
)

// A wordList is names with spaces between them.
type wordList string

func (l wordList) has(word string) bool {
	for w := range strings.FieldsSeq(string(l)) {
		if w == word {
			return true
		}
	}
	return false
}

// nonStandard are the APIs whose changes are not google.longrunning operations,
// or that have routes of their own. Any other is taken to be standard.
const nonStandard wordList = "accessapproval advisorynotifications agentidentity auditmanager biglake bigquery bigqueryconnection " +
	"bigquerydatapolicy bigquerydatatransfer bigqueryreservation bigquerystorage binaryauthorization " +
	"cloudasset cloudbilling cloudcontrolspartner clouderrorreporting cloudiot cloudkms cloudprofiler " +
	"cloudresourcemanager cloudscheduler cloudsupport cloudtasks cloudtrace compute container " +
	"containeranalysis contentwarehouse datacatalog dataflow dataform datalabeling datapipelines dlp dns " +
	"essentialcontacts fcm fcmdata firebaseappcheck firebaseappdistribution firebasecrashlytics " +
	"firebasedatabase firebaserules firebasestorage iamcredentials iap identitytoolkit integrations jobs " +
	"kmsinventory monitoring orgpolicy oslogin parametermanager policyanalyzer publicca pubsub " +
	"recaptchaenterprise recommendationengine recommender resourcesettings saasservicemgmt secretmanager " +
	"securitycenter servicedirectory serviceusage sourcerepo sqladmin storage storagetransfer testing " +
	"transcoder vision webrisk websecurityscanner workflowexecutions"

// nonStandardCollections are those APIs' collections, for a request whose host names no API.
const nonStandardCollections wordList = "buckets connections customJobs dlpJobs entryGroups inspectTemplates keyRings " +
	"namespaces parameters queues reservations secrets tagTemplates taxonomies transferConfigs"

// quirks are the ways in which an API departs from the standard, by its discovery document.
type quirks struct {
	// protos is its protobuf package less the version, if not google.cloud.SERVICE.
	protos string
	// only lists the collections that use operations, in an API where most do not.
	only wordList
	// direct lists the collections and the methods that answer with no operation.
	direct wordList
	// lacks lists the methods and parameters that the fake must not accept.
	lacks wordList
	// tops lists the collections that begin names in place of a project, folder or organization.
	tops wordList
}

var apiQuirks = map[Service]quirks{
	"accesscontextmanager": {protos: "google.identity.accesscontextmanager", tops: "accessPolicies"},
	"aiplatform": {
		direct: "artifacts.create artifacts.patch batchPredictionJobs.create cachedContents contexts.create " +
			"contexts.patch customJobs.create dataLabelingJobs.create datasetVersions.patch datasets.patch " +
			"endpoints.patch entityTypes.patch evaluationItems.create evaluationMetrics.create " +
			"evaluationRuns.create evaluationSets.create evaluationSets.patch executions.create executions.patch " +
			"experiments.create experiments.patch files hyperparameterTuningJobs.create indexEndpoints.patch " +
			"interactions interactionsHttp metadataSchemas modelDeploymentMonitoringJobs.create models.patch " +
			"nasJobs.create notebookRuntimeTemplates.patch pipelineJobs.create responses runs.create runs.patch " +
			"schedules.create schedules.patch servingProfiles.delete servingProfiles.patch sessions.patch studies " +
			"timeSeries.create timeSeries.patch trainingPipelines.create trials tuningJobs",
	},
	"alloydb":      {direct: "users"},
	"analyticshub": {only: "subscriptions"},
	"apigee": {
		only: "apimServiceExtensions archiveDeployments attachments canaryevaluations dnsZones endpointAttachments " +
			"envgroups environments instances natAddresses",
		direct: "archiveDeployments.delete archiveDeployments.patch",
	},
	"apigeeregistry": {only: "instances"},
	"apihub":         {only: "apiHubInstances instances plugins", direct: "instances.patch plugins.create"},
	"apikeys":        {protos: "google.api.apikeys"},
	"appengine":      {direct: "authorizedCertificates"},
	"artifactregistry": {
		protos: "google.devtools.artifactregistry",
		direct: "files.patch packages.patch repositories.patch rules tags versions.patch",
		lacks:  "operations.wait operations.list requestId",
	},
	"assuredworkloads":  {direct: "workloads.delete workloads.patch"},
	"baremetalsolution": {direct: "provisioningConfigs snapshots sshKeys"},
	"batch":             {direct: "jobs.create"},
	"bigtableadmin": {
		protos: "google.bigtable.admin",
		direct: "appProfiles.create appProfiles.delete authorizedViews.delete backups.delete backups.patch " +
			"clusters.delete instances.delete logicalViews.delete materializedViews.delete schemaBundles.delete " +
			"tables.create tables.delete",
	},
	"ces":            {only: "apps", direct: "apps.patch"},
	"cloudbuild":     {protos: "google.devtools.cloudbuild", direct: "triggers"},
	"clouddeploy":    {protos: "google.cloud.deploy"},
	"cloudfunctions": {protos: "google.cloud.functions"},
	"cloudidentity":  {tops: "devices groups"},
	"composer":       {protos: "google.cloud.orchestration.airflow.service", only: "environments"},
	"connectors":     {direct: "entities"},
	"contactcenterinsights": {
		only: "analyses datasets issueModels issues qaQuestionTags",
		direct: "analyses.delete datasets.create datasets.patch issueModels.patch issues.delete issues.patch " +
			"qaQuestionTags.create",
	},
	"datafusion":    {direct: "dnsPeerings"},
	"datalineage":   {direct: "lineageEvents processes.create processes.patch runs.create runs.patch"},
	"datamigration": {protos: "google.cloud.clouddms", direct: "mappingRules"},
	"dataplex":      {direct: "categories changeRequests entities entries entryLinks partitions terms"},
	"dataproc":      {direct: "autoscalingPolicies batches.delete jobs.delete sessionTemplates workflowTemplates"},
	"dialogflow": {
		only:   "conversationDatasets conversationModels documents environments evaluations versions",
		direct: "environments.delete evaluations.delete versions.delete versions.patch",
	},
	"discoveryengine": {
		only:   "cmekConfigs collections dataStores engines identityMappingStores schemas sitemaps targetSites",
		direct: "dataStores.patch engines.patch identityMappingStores.create",
	},
	"documentai": {
		direct: "processors.create schemaVersions.create schemaVersions.patch schemas.create schemas.patch",
	},
	"file":     {protos: "google.cloud.filestore", direct: "volumes", lacks: "operations.wait"},
	"firebase": {direct: "androidApps.patch iosApps.patch sha webApps.patch"},
	"firestore": {
		protos: "google.firestore.admin",
		only:   "databases fields indexes",
		direct: "indexes.delete",
	},
	"healthcare":      {only: "datasets series studies", direct: "datasets.delete datasets.patch"},
	"iam":             {only: "providers workloadIdentityPools"},
	"logging":         {only: "links"},
	"managedkafka":    {only: "clusters connectClusters"},
	"migrationcenter": {direct: "assets"},
	"ml":              {only: "models versions", direct: "models.create"},
	"networksecurity": {direct: "dnsThreatDetectors wildfireVerdictChangeRequests"},
	"observability":   {direct: "scopes traceScopes"},
	"osconfig":        {direct: "patchDeployments"},
	"privateca":       {protos: "google.cloud.security.privateca", direct: "certificates"},
	"redis":           {protos: "google.cloud.redis.cluster"},
	"retail":          {only: "models", direct: "models.delete models.patch"},
	"run":             {lacks: "requestId revisions.create executions.create"},
	"spanner": {
		protos: "google.spanner.admin.instance",
		direct: "backupSchedules backups.delete backups.patch instanceConfigs.delete instancePartitions.delete " +
			"instances.delete sessions",
		lacks: "databases.create",
	},
	"storagebatchoperations": {direct: "jobs.delete"},
	"translation":            {direct: "adaptiveMtDatasets adaptiveMtFiles glossaryEntries"},
	"workloadmanager":        {direct: "insights"},
}

// isStandard reports whether the fake may serve this collection of this API.
func isStandard(service Service, collection string) bool {
	only := apiQuirks[service].only
	return !nonStandard.has(string(service)) && (only == "" || only.has(collection))
}

// implicitCollections have members that exist without being created.
const implicitCollections wordList = "collectionGroups collections"

// A collectionID is a collection of one API.
type collectionID struct {
	service    Service
	collection string
}

// itemFields name the field of a list that is not named for its collection.
var itemFields = map[collectionID]string{
	{"apigateway", "configs"}:                  "apiConfigs",
	{"apigee", "envgroups"}:                    "environmentGroups",
	{"apihub", "instances"}:                    "pluginInstances",
	{"cloudbuild", "githubEnterpriseConfigs"}:  "configs",
	{"dataplex", "bindings"}:                   "dataDomainBindings",
	{"firebase", "androidApps"}:                "apps",
	{"firebase", "iosApps"}:                    "apps",
	{"firebase", "webApps"}:                    "apps",
	{"gkehub", "bindings"}:                     "membershipBindings",
	{"gkehub", "features"}:                     "resources",
	{"gkehub", "memberships"}:                  "resources",
	{"gkehub", "namespaces"}:                   "scopeNamespaces",
	{"iam", "providers"}:                       "workloadIdentityPoolProviders",
	{"looker", "backups"}:                      "instanceBackups",
	{"networkmanagement", "connectivityTests"}: "resources",
	{"networksecurity", "rules"}:               "gatewaySecurityPolicyRules",
	{"networkservices", "versions"}:            "wasmPluginVersions",
}

// A profile is what the fake knows of one collection's resources. Without one it
// shows no state, since a "state" may be an enum, an object or absent.
type profile struct {
	// states are the API's names for standardStates, which it shows in "state".
	states states
	// reconciles says that the state is a terminalCondition instead, that changes
	// may overlap, and that a delete's result and any metadata are the resource.
	reconciles bool
	// metadata is the message in its operations' metadata.
	metadata string
	// needsID says that the server does not choose an ID for a create that has none.
	needsID bool
}

var (
	standardStates = states{"CREATING", "READY", "UPDATING", "DELETING", "FAILED"}
	activeState    = profile{states: states{"CREATING", "ACTIVE", "UPDATING", "DELETING", "FAILED"}, needsID: true}
	runProfile     = profile{reconciles: true, needsID: true, states: states{
		"CONDITION_RECONCILING", "CONDITION_SUCCEEDED", "CONDITION_RECONCILING", "CONDITION_RECONCILING", "CONDITION_FAILED",
	}}
)

const commonMetadata = "google.cloud.common.OperationMetadata"

var profiles = map[collectionID]profile{
	{"alloydb", "clusters"}:              {states: standardStates, needsID: true},
	{"alloydb", "instances"}:             {states: states{"CREATING", "READY", "MAINTENANCE", "DELETING", "FAILED"}, needsID: true},
	{"artifactregistry", "repositories"}: {needsID: true},
	{"cloudfunctions", "functions"}:      {states: states{"DEPLOYING", "ACTIVE", "DEPLOYING", "DELETING", "FAILED"}},
	{"composer", "environments"}:         {states: states{"CREATING", "RUNNING", "UPDATING", "DELETING", "ERROR"}},
	{"file", "backups"}:                  {states: states{"CREATING", "READY", "READY", "DELETING", "INVALID"}, metadata: commonMetadata, needsID: true},
	{"file", "instances"}:                {states: states{"CREATING", "READY", "READY", "DELETING", "ERROR"}, metadata: commonMetadata, needsID: true},
	{"file", "snapshots"}:                {states: states{"CREATING", "READY", "READY", "DELETING", "READY"}, metadata: commonMetadata, needsID: true},
	{Redis, "clusters"}:                  activeState,
	{"run", "jobs"}:                      runProfile,
	{"run", "services"}:                  runProfile,
	{"run", "workerPools"}:               runProfile,
}

// word puts one of standardStates in the API's words. Any other state is a test's own.
func (p profile) word(state string) string {
	list := func(s states) []string { return []string{s.creating, s.ready, s.updating, s.deleting, s.failed} }
	if at := slices.Index(list(standardStates), state); at >= 0 && p.states.ready != "" {
		return list(p.states)[at]
	}
	return state
}

// A sign tells the API of a request whose host does not.
type sign struct {
	collectionID
	// version begins the API's versions.
	version string
	// fields are those of which the body of a create must have one. With none, the path is enough.
	fields wordList
}

var signs = []sign{
	{collectionID{"file", "instances"}, "v1", "fileShares networks protocol performanceConfig deletionProtectionEnabled"},
	{collectionID{"memcache", "instances"}, "v1", "nodeCount nodeConfig memcacheVersion"},
	{collectionID{"notebooks", "instances"}, "v", "gceSetup machineType vmImage"},
	{collectionID{"spanner", "instances"}, "v1", "instanceId"},
	{collectionID{"alloydb", "clusters"}, "v1", "initialUser networkConfig databaseVersion"},
	{collectionID{Redis, "clusters"}, "v1", "shardCount pscConfigs"},
	{collectionID{"dataproc", "clusters"}, "v1", "clusterName"},
	{collectionID{"file", "backups"}, "v1", "sourceFileShare"},
	{collectionID{"artifactregistry", "repositories"}, "v1", ""},
	{collectionID{"cloudfunctions", "functions"}, "v", ""},
	{collectionID{"run", "services"}, "v2", ""},
	{collectionID{"run", "jobs"}, "v2", ""},
	{collectionID{"run", "workerPools"}, "v2", ""},
	{collectionID{"cloudscheduler", "jobs"}, "v1", ""},
}

// Redis shares its paths with many APIs. These are its instances' fields.
const (
	redisOnlyFields wordList = "alternativeLocationId authEnabled connectMode locationId memorySizeGb persistenceConfig " +
		"availableMaintenanceVersions currentLocationId persistenceIamIdentity readEndpoint readEndpointPort " +
		"readReplicasMode redisConfigs redisVersion secondaryIpRange"
	redisSharedFields wordList = "authorizedNetwork createTime customerManagedKey displayName host labels maintenancePolicy " +
		"maintenanceSchedule maintenanceVersion name nodes port replicaCount reservedIpRange satisfiesPzi satisfiesPzs " +
		"serverCaCerts state statusMessage suspensionReasons tags tier transitEncryptionMode"
	// filestoreTiers are values of "tier" that Redis lacks.
	filestoreTiers wordList = "STANDARD PREMIUM BASIC_HDD BASIC_SSD HIGH_SCALE_SSD ENTERPRISE ZONAL REGIONAL"
)
