package gcptest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/storage/v1"

	"github.com/gcpsettle/gcpsettle/gcptest"
)

const stateBucket = "state"

// withBucket returns a fake that has one empty bucket, and a client for it.
func withBucket(t *testing.T) (*gcptest.Server, *storage.Service) {
	cloud := new(gcptest.Server)
	svc := must(storage.NewService(t.Context(), option.WithHTTPClient(cloud.Client())))
	must(svc.Buckets.Insert(project, &storage.Bucket{Name: stateBucket}).Do())
	return cloud, svc
}

func uploadObject(svc *storage.Service, name, content string) *storage.ObjectsInsertCall {
	return svc.Objects.Insert(stateBucket, &storage.Object{Name: name}).Media(strings.NewReader(content))
}

func downloadObject(svc *storage.Service, name string) string {
	resp, err := svc.Objects.Get(stateBucket, name).Download()
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	return string(must(io.ReadAll(resp.Body)))
}

func TestAnObjectComesBackAsItWasWritten(t *testing.T) {
	for name, content := range map[string]string{
		"config":                 "kind: Cluster\n",
		"empty":                  "",
		"a/b//c d%2F.yaml":       "\x00\xff\r\n--\r\n",
		"projects/other/zones/z": `{"name": "not metadata"}`,
		"iam":                    "named like a method",
	} {
		t.Run(name, func(t *testing.T) {
			cloud, svc := withBucket(t)
			must(uploadObject(svc, name, "an earlier generation").Do())
			written := must(uploadObject(svc, name, content).Do())
			equal(t, "name", written.Name, name)
			equal(t, "size", int(written.Size), len(content))
			equal(t, "content", downloadObject(svc, name), content)
			equal(t, "generation", must(svc.Objects.Get(stateBucket, name).Do()).Generation, written.Generation)
			equal(t, "writes in the bucket's project", len(cloud.Operations(gcptest.Match{Action: "objects.insert", Project: project})), 2)

			equal(t, "delete", svc.Objects.Delete(stateBucket, name).Do(), nil)
			refused(t, errOf(svc.Objects.Get(stateBucket, name).Do()), 404, "notFound")
			refused(t, svc.Objects.Delete(stateBucket, name).Do(), 404, "notFound")
		})
	}
}

func TestObjectsAreListedByPrefixAndFolder(t *testing.T) {
	_, svc := withBucket(t)
	for _, name := range []string{"c/pki/b", "c/pki/a", "c/config", "c.old/config", "c/z", "top"} {
		must(uploadObject(svc, name, "x").Do())
	}
	for _, test := range []struct{ prefix, delimiter, want string }{
		{"", "", "c.old/config c/config c/pki/a c/pki/b c/z top"},
		{"", "/", "[c.old/] [c/] top"},
		{"c/", "/", "c/config [c/pki/] c/z"},
		{"c/p", "", "c/pki/a c/pki/b"},
		{"none/", "/", ""},
	} {
		var got []string
		list := svc.Objects.List(stateBucket).Prefix(test.prefix).Delimiter(test.delimiter).MaxResults(1)
		equal(t, "error", list.Pages(t.Context(), func(page *storage.Objects) error {
			for _, o := range page.Items {
				got = append(got, o.Name)
			}
			if page.Prefixes != nil {
				got = append(got, fmt.Sprint(page.Prefixes))
			}
			return nil
		}), nil)
		equal(t, test.prefix+" by "+test.delimiter, strings.Join(got, " "), test.want)
	}
}

func TestStorageRefusesWhatGoogleDoes(t *testing.T) {
	_, svc := withBucket(t)
	first := must(uploadObject(svc, "lock", "mine").IfGenerationMatch(0).Do())
	for name, test := range map[string]struct {
		err    error
		status int
		reason string
	}{
		"a second creator":      {errOf(uploadObject(svc, "lock", "theirs").IfGenerationMatch(0).Do()), 412, "conditionNotMet"},
		"a stale delete":        {svc.Objects.Delete(stateBucket, "lock").IfGenerationMatch(first.Generation - 1).Do(), 412, "conditionNotMet"},
		"another generation":    {svc.Objects.Delete(stateBucket, "lock").Generation(first.Generation - 1).Do(), 404, "notFound"},
		"a wrong hash":          {errOf(svc.Objects.Insert(stateBucket, &storage.Object{Name: "lock", Md5Hash: first.Md5Hash}).Media(strings.NewReader("x")).Do()), 400, "invalid"},
		"no object name":        {errOf(uploadObject(svc, "", "x").Do()), 400, "required"},
		"a missing bucket":      {errOf(svc.Objects.List("absent").Do()), 404, "notFound"},
		"its policy":            {errOf(svc.Buckets.GetIamPolicy("absent").Do()), 404, "notFound"},
		"a name that is taken":  {errOf(svc.Buckets.Insert("other", &storage.Bucket{Name: stateBucket}).Do()), 409, "conflict"},
		"a bad bucket name":     {errOf(svc.Buckets.Insert(project, &storage.Bucket{Name: "A/b"}).Do()), 400, "invalid"},
		"a bucket with objects": {svc.Buckets.Delete(stateBucket).Do(), 409, "conflict"},
	} {
		t.Run(name, func(t *testing.T) { refused(t, test.err, test.status, test.reason) })
	}
	equal(t, "content", downloadObject(svc, "lock"), "mine")
	// The MD5 and CRC-32C of "123456789" are well known.
	sums := must(uploadObject(svc, "check", "123456789").Do())
	equal(t, "sums", sums.Md5Hash+" "+sums.Crc32c, "JfnnlDI7RTiF9RgfG2JNCw== 4waSgw==")
}

func TestAResumableUploadIsRefusedWithAdvice(t *testing.T) {
	_, svc := withBucket(t)
	large := strings.NewReader(strings.Repeat("x", 2*googleapi.MinUploadChunkSize))
	_, err := svc.Objects.Insert(stateBucket, &storage.Object{Name: "large"}).Media(large, googleapi.ChunkSize(1)).Do()
	contains(t, fmt.Sprint(err), "chunk size")
}

func TestABucketHasSettingsAndAPolicy(t *testing.T) {
	cloud, svc := withBucket(t)
	must(svc.Buckets.Insert("other", &storage.Bucket{Name: "uniform", IamConfiguration: &storage.BucketIamConfiguration{
		UniformBucketLevelAccess: &storage.BucketIamConfigurationUniformBucketLevelAccess{Enabled: true},
	}}).Do())
	equal(t, "the old name of uniform access", must(svc.Buckets.Get("uniform").Do()).IamConfiguration.BucketPolicyOnly.Enabled, true)
	equal(t, "its default", must(svc.Buckets.Get(stateBucket).Do()).IamConfiguration.BucketPolicyOnly.Enabled, false)
	equal(t, "the project's buckets", len(must(svc.Buckets.List(project).Do()).Items), 1)

	policy := must(svc.Buckets.GetIamPolicy(stateBucket).Do())
	policy.Bindings = []*storage.PolicyBindings{{Role: "roles/storage.objectViewer", Members: []string{"allUsers"}}}
	must(svc.Buckets.SetIamPolicy(stateBucket, policy).Do())
	equal(t, "member", must(svc.Buckets.GetIamPolicy(stateBucket).Do()).Bindings[0].Members[0], "allUsers")
	refused(t, errOf(svc.Buckets.SetIamPolicy(stateBucket, policy).Do()), 412, "conditionNotMet")

	equal(t, "delete", svc.Buckets.Delete(stateBucket).Do(), nil)
	equal(t, "resources that are left", len(cloud.Resources()), 1)
}

func TestStorageIsServedByPathAlone(t *testing.T) {
	cloud, _ := withBucket(t)
	server := httptest.NewServer(cloud)
	defer server.Close()
	put := send(server.Client(), http.MethodPost, server.URL+"/upload/storage/v1/b/state/o?uploadType=media&name=a/b", "text", "Content-Type", "text/plain")
	contains(t, put.body, `"contentType":"text/plain"`)
	svc := must(storage.NewService(t.Context(), option.WithEndpoint(server.URL+"/storage/v1/"), option.WithoutAuthentication()))
	equal(t, "content", downloadObject(svc, "a/b"), "text")
	equal(t, "delete", svc.Objects.Delete(stateBucket, "a/b").Do(), nil)
}
