package gcptest

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// The databases and users of a Cloud SQL instance. A change to one is an operation
// on the instance, and so keeps out any other.
var (
	sqlDatabaseKind = &kind{service: SQL, collection: "databases", defaults: `{"kind":"sql#database"}`}
	sqlUserKind     = &kind{service: SQL, collection: "users", defaults: `{"kind":"sql#user"}`}
)

// A sqlEngine is what a new instance holds, by its kind of database.
type sqlEngine struct {
	user      string
	databases wordList
	// host is that of a user who names none. Only MySQL's users have one.
	host string
	// databaseDefaults is a JSON object of the fields that a database gains.
	databaseDefaults string
}

var sqlEngines = map[string]sqlEngine{
	"MYSQL": {"root", "information_schema mysql performance_schema sys", "%",
		`{"charset":"utf8mb4","collation":"utf8mb4_0900_ai_ci"}`},
	"POSTGRES":  {"postgres", "postgres", "", `{"charset":"UTF8","collation":"en_US.UTF8"}`},
	"SQLSERVER": {"sqlserver", "master model msdb tempdb", "", `{"collation":"SQL_Latin1_General_CP1_CI_AS"}`},
}

func engineOf(instance *resource) sqlEngine {
	name, _, _ := strings.Cut(instance.doc.text("databaseVersion"), "_")
	return sqlEngines[name]
}

// newPart returns the document of a database or a user, with the engine's defaults.
func (e sqlEngine) newPart(k *kind, d document) document {
	if k == sqlDatabaseKind {
		d.fill(e.databaseDefaults)
	} else {
		d.fillText("host", e.host)
	}
	return d
}

// partID tells apart MySQL's users of one name by their hosts. A name may hold a slash.
func (e sqlEngine) partID(k *kind, name, host string) string {
	if k == sqlUserKind && e.host != "" && name != "" {
		name += "@" + cmp.Or(host, e.host)
	}
	return strings.ReplaceAll(name, "/", url.PathEscape("/"))
}

func (s *Server) makeFirstParts(c *call, instance *resource) {
	e := engineOf(instance)
	for k, names := range map[*kind]wordList{sqlUserKind: wordList(e.user), sqlDatabaseKind: e.databases} {
		for name := range strings.FieldsSeq(string(names)) {
			s.makeBeside(c, instance, instance.name, k, e.partID(k, name, ""), e.newPart(k, document{"name": encode(name)}))
		}
	}
}

func initSQLPart(r *resource) {
	r.doc.set("instance", path.Base(r.parent()))
	delete(r.doc, "password")
}

// routeSQLPart routes a call about an instance's databases or users.
func (s *Server) routeSQLPart(c *call) {
	p := c.path[slices.Index(c.path, "projects")+1:]
	k := map[string]*kind{"databases": sqlDatabaseKind, "users": sqlUserKind}[segment(p, 3)]
	if k == nil || p[1] != "instances" || len(p) > 5 {
		return
	}
	parent := "projects/" + s.projectID(c.Project) + "/instances/" + p[2]
	instance := s.store.byName[parent]
	if instance == nil && c.guessed && c.path[0] != "sql" {
		return // Spanner has this path too.
	}
	var e sqlEngine
	if instance != nil {
		e = engineOf(instance)
	}
	// A user is named in the query, except in a get.
	name, host := cmp.Or(segment(p, 4), c.query.Get("name")), c.query.Get("host")
	verb, h := "", existingPart(changeSQLPart(updates, "UPDATE"))
	switch {
	case c.is(http.MethodGet, p, 4):
		name, verb, h = "", "list", listSQLParts
	case c.is(http.MethodPost, p, 4):
		name, host, verb, h = c.doc.text("name"), c.doc.text("host"), "insert", insertSQLPart
	case c.Method == http.MethodGet:
		verb, h = "get", existingPart(getResource)
	case c.Method == http.MethodDelete:
		verb, h = "delete", existingPart(changeSQLPart(deletes, "DELETE"))
	case c.Method == http.MethodPut:
		name, host, verb = cmp.Or(name, c.doc.text("name")), cmp.Or(host, c.doc.text("host")), "update"
	case c.Method == http.MethodPatch && k == sqlDatabaseKind:
		verb = "patch"
	default:
		return
	}
	c.parent = parent
	c.target(k, e.partID(k, name, host), verb, func(s *Server, c *call) reply {
		if s.store.byName[parent] == nil {
			return c.notFound(parent)
		}
		return h(s, c)
	})
}

func existingPart(f func(*Server, *call, *resource) reply) handler {
	return func(s *Server, c *call) reply {
		r := s.store.byName[c.Resource]
		if r == nil {
			return fail(http.StatusNotFound, "notFound", "The %s '%s' does not exist.", c.kind.singular(), c.id)
		}
		return f(s, c, r)
	}
}

func listSQLParts(s *Server, c *call) reply {
	return c.list("sql#"+c.kind.collection+"List", "items", s.showAll(c, s.store.list(c.parent, c.kind)), "")
}

func insertSQLPart(s *Server, c *call) reply {
	instance, old := s.store.byName[c.parent], s.store.byName[c.Resource]
	ch := change{effect: creates, operationType: partOperation("CREATE", c.kind), guard: instance}
	switch {
	case c.id == "":
		return fail(http.StatusBadRequest, "required", "Missing parameter: name.")
	case old == nil:
		ch.target = s.newResource(c, engineOf(instance).newPart(c.kind, c.doc))
	case c.kind == sqlUserKind:
		// This sets the password, which is how Terraform takes over the first user.
		ch.effect, ch.target, ch.commit = updates, old, func() { old.side = false }
	case instance.busy == nil:
		return fail(http.StatusBadRequest, "invalid", "Invalid request: failed to create database %s. Detail: it already exists.", c.id)
	}
	return s.startSQL(c, ch)
}

func changeSQLPart(e effect, verb string) func(*Server, *call, *resource) reply {
	return func(s *Server, c *call, r *resource) reply {
		for _, key := range []string{"name", "host", "instance", "password"} {
			delete(c.doc, key)
		}
		return s.startSQL(c, change{
			effect: e, operationType: partOperation(verb, r.kind), target: r, guard: s.store.byName[c.parent],
			commit: func() { r.doc.merge(c.doc) },
		})
	}
}

// partOperation returns an operation's type, such as CREATE_USER.
func partOperation(verb string, k *kind) string { return verb + "_" + strings.ToUpper(k.singular()) }
