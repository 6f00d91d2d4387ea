# A stored keyframe that may show the query's place.

View view           # The stored keyframe.
float64 similarity  # The back end's score; higher is more alike. No unit.
Prior[<=1] prior    # Empty where nothing joins it to the query.
bool continues      # It lies where a run of loops leads.
uint8 query_view    # The camera whose new view is compared with it.
