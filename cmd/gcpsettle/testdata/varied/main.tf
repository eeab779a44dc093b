# The resources of ../ordinary written in other ways, and their usual neighbours.
# Setting "second" changes most of them in place.

variable "second" {
  type    = bool
  default = false
}

locals {
  region = "europe-west1"
  labels = { stage = var.second ? "two" : "one" }
}

data "google_client_config" "this" {}

data "google_compute_default_service_account" "this" {}

data "google_compute_zones" "here" {
  region = local.region
}

data "google_compute_image" "ubuntu" {
  family  = "ubuntu-2404-lts-amd64"
  project = "ubuntu-os-cloud"
}

data "google_container_engine_versions" "here" {
  location = "${local.region}-b"
}

resource "google_compute_network" "auto" {
  name         = "auto"
  routing_mode = var.second ? "GLOBAL" : "REGIONAL"
}

resource "google_compute_network" "vpc" {
  name                            = "vpc"
  auto_create_subnetworks         = false
  delete_default_routes_on_create = true
  mtu                             = 1500
}

resource "google_compute_subnetwork" "private" {
  name                     = "private"
  region                   = local.region
  network                  = google_compute_network.vpc.self_link
  ip_cidr_range            = "10.10.0.0/24"
  private_ip_google_access = var.second

  log_config {
    flow_sampling = 0.5
  }
}

resource "google_compute_firewall" "deny" {
  name               = "deny-smtp"
  network            = google_compute_network.vpc.id
  direction          = "EGRESS"
  priority           = var.second ? 800 : 900
  destination_ranges = ["0.0.0.0/0"]

  deny {
    protocol = "tcp"
    ports    = ["25"]
  }
}

resource "google_compute_router" "out" {
  name    = "out"
  region  = local.region
  network = google_compute_network.vpc.id
}

resource "google_compute_router_nat" "out" {
  name                               = "out"
  router                             = google_compute_router.out.name
  region                             = local.region
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}

resource "google_compute_address" "bastion" {
  name   = "bastion"
  region = local.region
}

resource "google_compute_global_address" "peering" {
  name          = "peering"
  purpose       = "VPC_PEERING"
  address_type  = "INTERNAL"
  prefix_length = 16
  network       = google_compute_network.vpc.id
}

resource "google_service_networking_connection" "sql" {
  network                 = google_compute_network.vpc.id
  service                 = "servicenetworking.googleapis.com"
  reserved_peering_ranges = [google_compute_global_address.peering.name]
}

resource "google_compute_disk" "data" {
  for_each = toset(["inline", "attached"])
  name     = each.key
  zone     = data.google_compute_zones.here.names[0]
  type     = "pd-ssd"
  size     = var.second ? 30 : 20
  labels   = local.labels
}

resource "google_compute_disk" "boot" {
  name  = "boot"
  image = "rocky-linux-cloud/rocky-linux-9"
}

resource "google_compute_instance" "bastion" {
  name                      = "bastion"
  zone                      = data.google_compute_zones.here.names[0]
  machine_type              = var.second ? "e2-standard-2" : "custom-2-4096"
  allow_stopping_for_update = true
  labels                    = local.labels
  tags                      = var.second ? ["ssh", "web"] : ["ssh"]
  metadata                  = merge({ enable-oslogin = "TRUE" }, local.labels)

  boot_disk {
    initialize_params {
      image = data.google_compute_image.ubuntu.self_link
      size  = 50
      type  = "pd-balanced"
    }
  }

  attached_disk {
    source = google_compute_disk.data["inline"].id
  }

  network_interface {
    network    = google_compute_network.vpc.name
    subnetwork = google_compute_subnetwork.private.name
    access_config {
      nat_ip = google_compute_address.bastion.address
    }
  }

  shielded_instance_config {
    enable_secure_boot = var.second
  }

  service_account {
    email  = var.second ? google_service_account.ci.email : data.google_compute_default_service_account.this.email
    scopes = ["cloud-platform"]
  }
}

resource "google_compute_instance" "spot" {
  name         = "spot"
  zone         = data.google_compute_zones.here.names[0]
  machine_type = "n2-standard-2"

  boot_disk {
    initialize_params {
      image = "cos-cloud/cos-stable"
    }
  }

  scratch_disk {
    interface = "NVME"
  }

  network_interface {
    network = google_compute_network.auto.name
  }

  scheduling {
    preemptible        = true
    automatic_restart  = false
    provisioning_model = "SPOT"
  }

  lifecycle {
    ignore_changes = [attached_disk]
  }
}

resource "google_compute_attached_disk" "spot" {
  disk     = google_compute_disk.data["attached"].id
  instance = google_compute_instance.spot.id
}

resource "google_compute_instance" "plain" {
  name           = "plain"
  machine_type   = "e2-micro"
  desired_status = var.second ? "TERMINATED" : "RUNNING"

  boot_disk {
    source = google_compute_disk.boot.name
  }

  network_interface {
    network = "default"
  }
}

resource "google_compute_instance_template" "web" {
  name_prefix  = "web-"
  machine_type = "e2-small"

  disk {
    source_image = "debian-12"
  }

  network_interface {
    subnetwork = google_compute_subnetwork.private.id
  }
}

resource "google_compute_health_check" "web" {
  name = "web"

  http_health_check {
    port = 80
  }
}

resource "google_compute_region_instance_group_manager" "web" {
  name               = "web"
  region             = local.region
  base_instance_name = "web"
  target_size        = var.second ? 3 : 2

  version {
    instance_template = google_compute_instance_template.web.self_link_unique
  }

  named_port {
    name = "http"
    port = 80
  }
}

resource "google_container_cluster" "zonal" {
  name                = "zonal"
  location            = "${local.region}-b"
  network             = google_compute_network.vpc.id
  subnetwork          = google_compute_subnetwork.private.id
  min_master_version  = data.google_container_engine_versions.here.latest_master_version
  initial_node_count  = 2
  deletion_protection = false
  resource_labels     = local.labels

  node_config {
    machine_type = "e2-standard-4"
    disk_size_gb = 50
    tags         = ["node"]
  }

  release_channel {
    channel = var.second ? "STABLE" : "REGULAR"
  }

  workload_identity_config {
    workload_pool = "${data.google_client_config.this.project}.svc.id.goog"
  }

  private_cluster_config {
    enable_private_nodes   = true
    master_ipv4_cidr_block = "172.16.0.0/28"
  }

  master_authorized_networks_config {
    cidr_blocks {
      cidr_block = var.second ? "10.0.0.0/9" : "10.0.0.0/8"
    }
  }

  ip_allocation_policy {}

  addons_config {
    http_load_balancing {
      disabled = var.second
    }
  }

  maintenance_policy {
    daily_maintenance_window {
      start_time = var.second ? "04:00" : "03:00"
    }
  }
}

resource "google_container_node_pool" "scaled" {
  name               = "scaled"
  cluster            = google_container_cluster.zonal.id
  initial_node_count = 1

  autoscaling {
    min_node_count = 0
    max_node_count = var.second ? 5 : 3
  }

  management {
    auto_repair  = true
    auto_upgrade = true
  }

  node_config {
    spot   = true
    labels = local.labels

    taint {
      key    = "batch"
      value  = "true"
      effect = "NO_SCHEDULE"
    }

    workload_metadata_config {
      mode = "GKE_METADATA"
    }
  }
}

resource "google_container_node_pool" "fixed" {
  name           = "fixed"
  cluster        = google_container_cluster.zonal.id
  node_count     = var.second ? 3 : 2
  node_locations = ["${local.region}-b", "${local.region}-c"]
}

resource "google_container_cluster" "autopilot" {
  name                = "autopilot"
  location            = local.region
  enable_autopilot    = true
  deletion_protection = false
}

resource "google_sql_database_instance" "mysql" {
  name                = "mysql"
  region              = local.region
  database_version    = "MYSQL_8_0"
  root_password       = "not-a-secret"
  deletion_protection = false
  depends_on          = [google_service_networking_connection.sql]

  settings {
    tier              = var.second ? "db-n1-standard-2" : "db-n1-standard-1"
    availability_type = "REGIONAL"
    disk_size         = 20
    user_labels       = local.labels

    backup_configuration {
      enabled            = true
      binary_log_enabled = true
    }

    ip_configuration {
      ipv4_enabled    = false
      private_network = google_compute_network.vpc.id
    }

    dynamic "database_flags" {
      for_each = var.second ? [] : ["slow_query_log"]
      content {
        name  = database_flags.value
        value = "on"
      }
    }

    maintenance_window {
      day  = 7
      hour = 3
    }
  }
}

resource "google_sql_database" "app" {
  name      = "app"
  instance  = google_sql_database_instance.mysql.name
  charset   = "utf8mb4"
  collation = var.second ? "utf8mb4_bin" : "utf8mb4_general_ci"
}

resource "google_sql_user" "app" {
  for_each = toset(["%", "10.%"])
  name     = "app"
  host     = each.key
  instance = google_sql_database_instance.mysql.name
  password = var.second ? "not-a-secret-2" : "not-a-secret"
}

resource "google_service_account" "ci" {
  account_id   = "ci-runner"
  display_name = var.second ? "Deploys" : "Builds"
  description  = "Runs the pipeline"
}

resource "google_project_iam_binding" "viewers" {
  project = data.google_client_config.this.project
  role    = "roles/viewer"
  members = [google_service_account.ci.member, "group:ops@example.com"]
}

resource "google_service_account_iam_member" "identity" {
  service_account_id = google_service_account.ci.name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:demo.svc.id.goog[default/ci]"
}

resource "google_storage_bucket" "logs" {
  name          = "varied-logs"
  location      = local.region
  storage_class = "NEARLINE"
  force_destroy = true
  labels        = local.labels

  versioning {
    enabled = var.second
  }

  lifecycle_rule {
    action {
      type = "Delete"
    }
    condition {
      age = var.second ? 60 : 30
    }
  }
}

resource "google_storage_bucket_iam_member" "ci" {
  bucket = google_storage_bucket.logs.name
  role   = "roles/storage.objectAdmin"
  member = google_service_account.ci.member
}

resource "google_storage_bucket_object" "readme" {
  bucket  = google_storage_bucket.logs.name
  name    = "docs/readme.txt"
  content = "logs"
}

resource "google_artifact_registry_repository" "images" {
  repository_id = "images"
  location      = local.region
  format        = "DOCKER"
  labels        = local.labels
}

resource "google_cloud_run_v2_service" "api" {
  name                = "api"
  location            = local.region
  deletion_protection = false
  labels              = local.labels

  template {
    scaling {
      max_instance_count = 4
    }

    containers {
      image = "${local.region}-docker.pkg.dev/demo/images/api:${local.labels.stage}"

      ports {
        container_port = 9000
      }
      env {
        name  = "DATABASE"
        value = google_sql_database_instance.mysql.private_ip_address
      }
      resources {
        limits = { cpu = "2", memory = "1Gi" }
      }
    }
  }
}

resource "google_cloud_run_service" "old" {
  name                       = "old"
  location                   = local.region
  autogenerate_revision_name = true

  metadata {
    labels = local.labels
  }

  template {
    metadata {
      annotations = { "autoscaling.knative.dev/maxScale" = "5" }
    }
    spec {
      containers {
        image = "${local.region}-docker.pkg.dev/demo/images/old:${local.labels.stage}"
      }
    }
  }
}

resource "google_cloud_run_service_iam_binding" "old" {
  service  = google_cloud_run_service.old.name
  location = local.region
  role     = "roles/run.invoker"
  members  = ["allUsers"]
}

output "read_back" {
  value = [
    google_cloud_run_service.old.status[0].url,
    google_cloud_run_v2_service.api.uri,
    google_compute_instance.bastion.network_interface[0].network_ip,
    google_container_cluster.zonal.master_auth[0].cluster_ca_certificate,
    google_sql_database_instance.mysql.connection_name,
  ]
}
