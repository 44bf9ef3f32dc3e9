def when(call, parcel):
    return parcel["status"] == "lost"
