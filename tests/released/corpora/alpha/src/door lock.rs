// doors
pub fn open_door() {
    unlock();
}
