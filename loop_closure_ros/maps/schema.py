"""The tables of a map. A change to them or their encodings takes a new version, and a migration."""

FORMAT_VERSION = 2

OWNER = "INTEGER NOT NULL REFERENCES keyframes ON DELETE CASCADE"
SINCE_FORMAT_1 = f"""
CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE keyframes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, robot TEXT NOT NULL, session INTEGER NOT NULL, number INTEGER NOT NULL,
    frame INTEGER NOT NULL, stamp INTEGER NOT NULL, T_odom_body BLOB,
    odom_frame TEXT NOT NULL, body_frame TEXT NOT NULL, UNIQUE (robot, session, number));
CREATE TABLE preceding_images (
    keyframe {OWNER}, position INTEGER NOT NULL, image BLOB NOT NULL, PRIMARY KEY (keyframe, position));
CREATE TABLE descriptions (keyframe {OWNER} PRIMARY KEY, description BLOB NOT NULL);
CREATE TABLE model (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE loops (
    query_keyframe {OWNER}, match_keyframe {OWNER}, kind TEXT NOT NULL, T_match_query BLOB NOT NULL,
    covariance BLOB NOT NULL, inliers INTEGER NOT NULL, score REAL NOT NULL, retraction TEXT,
    UNIQUE (query_keyframe, match_keyframe));
CREATE INDEX loops_by_match ON loops (match_keyframe);
CREATE TABLE graph (keyframe {OWNER} PRIMARY KEY, T_map_body BLOB NOT NULL);
"""
SINCE_FORMAT_2 = f"""
CREATE TABLE views (
    keyframe {OWNER}, view INTEGER NOT NULL, T_body_camera BLOB NOT NULL, width INTEGER NOT NULL,
    height INTEGER NOT NULL, camera TEXT, unit TEXT NOT NULL, velocity BLOB, PRIMARY KEY (keyframe, view));
CREATE TABLE view_images (
    keyframe {OWNER}, view INTEGER NOT NULL, image BLOB NOT NULL, depth BLOB,
    right_image BLOB, right_camera TEXT, T_camera_right BLOB, PRIMARY KEY (keyframe, view));
CREATE TABLE view_features (
    keyframe {OWNER}, view INTEGER NOT NULL, kind TEXT NOT NULL,
    pixels BLOB NOT NULL, sigmas BLOB NOT NULL, descriptors BLOB NOT NULL, PRIMARY KEY (keyframe, view, kind));
CREATE TABLE inverse_depths (
    keyframe {OWNER}, view INTEGER NOT NULL, kind TEXT NOT NULL, inverse_depths BLOB NOT NULL,
    PRIMARY KEY (keyframe, view, kind));
CREATE TABLE edges (
    source {OWNER}, target {OWNER}, kind TEXT NOT NULL, S_source_target BLOB NOT NULL, covariance BLOB NOT NULL,
    step TEXT, UNIQUE (source, target, kind));
CREATE INDEX edges_by_target ON edges (target);
CREATE TABLE places (name TEXT PRIMARY KEY, keyframe INTEGER NOT NULL REFERENCES keyframes, T_body_place BLOB NOT NULL,
    T_world_place BLOB);
CREATE TABLE last_poses (robot TEXT PRIMARY KEY, stamp INTEGER NOT NULL, T_map_body BLOB NOT NULL,
    covariance BLOB NOT NULL);
"""
