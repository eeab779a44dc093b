package gcptest

import (
	"fmt"
	"hash/crc32"
	"path"
)

// A node pool has a managed instance group in each of its zones. GKE does not show
// a pool's size, so Terraform and gcloud read it from those.

// nodeZones returns the zones of a cluster or a pool. A pool that names none has its cluster's.
func (s *Server) nodeZones(r *resource) []string {
	if zones := field[[]string](r.doc, "locations"); len(zones) > 0 {
		return zones
	}
	if cluster := s.store.byName[r.parent()]; cluster != nil && r.kind == poolKind {
		return s.nodeZones(cluster)
	}
	if regionOf(r.location) != r.location {
		return []string{r.location}
	}
	var zones []string
	for _, suffix := range zoneSuffixes {
		zones = append(zones, r.location+suffix)
	}
	return zones
}

func (s *Server) makeGroups(c *call, pool *resource) {
	for _, zone := range s.nodeZones(pool) {
		base := fmt.Sprintf("gke-%s-%s-%08x", path.Base(pool.parent()), path.Base(pool.name), crc32.ChecksumIEEE([]byte(pool.name+zone)))
		doc := document{"baseInstanceName": encode(base), "targetSize": encode(field[int](pool.doc, "initialNodeCount"))}
		s.makeBeside(c, pool, "projects/"+pool.project+"/zones/"+zone, computeKinds[groupCollection], base+"-grp", doc)
	}
}

// regroupPools brings the groups into line with a change to the cluster or to one of its pools.
func (s *Server) regroupPools(c *call, cluster *resource) {
	for _, pool := range s.store.list(cluster.name, poolKind) {
		for _, group := range pool.made {
			s.store.drop(group)
		}
		pool.made = nil
		s.makeGroups(c, pool)
		for _, group := range pool.made {
			s.store.put(group)
		}
	}
}

func groupLinks(pool *resource) (links []string) {
	for _, group := range pool.made {
		links = append(links, computeRoot+"v1/"+group.name)
	}
	return links
}
