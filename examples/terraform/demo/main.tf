terraform {
  required_providers {
    gke = { source = "example.com/gcpsettle/gke" }
  }
}

variable "node_version" {
  type    = string
  default = "1.33.5-gke.100"
}

resource "gke_node_pool" "web" {
  cluster      = "projects/demo/locations/us-central1/clusters/main"
  name         = "web"
  machine_type = "e2-medium"
  node_count   = 3
  version      = var.node_version

  timeouts {
    create = "10m"
  }
}

resource "gke_node_pool" "batch" {
  cluster      = "projects/demo/locations/us-central1/clusters/main"
  name         = "batch"
  machine_type = "n2-standard-8"
  node_count   = 1
}
