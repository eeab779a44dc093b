package apiurl

// Header returns the first value of a header, given its canonical name and its
// name in lower case, which is how the cloud.google.com/go clients set it.
func Header(h map[string][]string, canonical, lower string) string {
	if values := h[canonical]; len(values) > 0 {
		return values[0]
	}
	if values := h[lower]; len(values) > 0 {
		return values[0]
	}
	return ""
}
